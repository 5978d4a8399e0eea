"""Detecting labels and speakers that are probably one name in two spellings."""

from collections.abc import Iterable

from kshw.data.readers.entries import Listing
from kshw.errors import InputError

_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def check_spellings(listing: Listing) -> None:
    """Raise if two labels, or two speakers, differ only in case, width or a final period."""
    entries, examples = listing.entries, listing.feature_examples
    labels = [(label, entry.origin) for entry in entries for label in entry.labels]
    _check_names("label", labels + [(example.label, example.origin) for example in examples])
    for items in (entries, examples):
        _check_names("speaker", ((item.speaker, item.origin) for item in items if item.speaker))


def _check_names(role: str, names: Iterable[tuple[str, str]]) -> None:
    first_uses: dict[str, tuple[str, str]] = {}
    for name, origin in names:
        key = name.translate(_FULL_WIDTH_TO_ASCII).removesuffix(".")
        # Case distinguishes single letters, such as phonetic symbols and birdsong syllables.
        key = key.casefold() if len(key) > 1 else key
        other, other_origin = first_uses.setdefault(key, (name, origin))
        if other != name:
            difference = "case" if name.casefold() == other.casefold() else "width or a period"
            raise InputError(
                f"{origin}: the {role} {name!r} differs only in {difference} from {other!r} in "
                f"{other_origin}; use one spelling, or distinct names"
            )
