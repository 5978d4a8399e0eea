"""The syntax tree of a grammar, and the checks that guarantee that parsing terminates."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kshw.errors import InputError


@dataclass(frozen=True)
class Label:
    """One sound, of the model's class with this index."""

    index: int


@dataclass(frozen=True)
class Reference:
    """A reference to a rule. If `is_word`, its match is reported as one word, named as the rule."""

    name: str
    line: int
    is_word: bool = False


@dataclass(frozen=True)
class Concatenation:
    """A concatenation. With no items it matches the empty string, like `<NULL>`."""

    items: tuple[Item, ...] = ()


@dataclass(frozen=True)
class Alternatives:
    """Alternatives with positive weights. With no items it never matches, like `<VOID>`."""

    items: tuple[Item, ...] = ()
    weights: tuple[float, ...] = ()


@dataclass(frozen=True)
class Repeat:
    """One or more repetitions."""

    item: Item
    line: int


@dataclass(frozen=True)
class DurationConstraint:
    """Every sound of the item is long, or every one is short."""

    item: Item
    long: bool
    line: int


Item = Label | Reference | Concatenation | Alternatives | Repeat | DurationConstraint


def get_children(item: Item) -> tuple[Item, ...]:
    if isinstance(item, Concatenation | Alternatives):
        return item.items
    return (item.item,) if isinstance(item, Repeat | DurationConstraint) else ()


def walk_items(item: Item) -> Iterator[tuple[Item, int]]:
    """Yield `item` and its descendants in preorder, each with its depth."""
    pending = [(item, 0)]
    while pending:
        item, depth = pending.pop()
        yield item, depth
        pending.extend((child, depth + 1) for child in reversed(get_children(item)))


@dataclass(frozen=True)
class Rule:
    body: Item
    line: int
    public: bool


@dataclass(frozen=True)
class Grammar:
    """Validated rules. Every reference is defined, and `origin` names the file in errors."""

    rules: Mapping[str, Rule]
    labels: Sequence[str]
    settings: Mapping[str, float] = field(default_factory=dict)
    origin: str = "grammar"

    def __post_init__(self) -> None:
        unproductive = set(self.rules) - self._find_matching_rules(nullable=False)
        for name in self.recursive:
            if name in unproductive:
                raise self.make_error(
                    self.rules[name].line,
                    f"<{name}> never terminates: every alternative is recursive",
                )
        nullable_rules = self._find_matching_rules(nullable=True)
        unit_rules = {
            name: set(_iter_unit_rules(rule.body, nullable_rules))
            for name, rule in self.rules.items()
        }
        for name in _find_cyclic_rules(unit_rules):
            raise self.make_error(
                self.rules[name].line, f"<{name}> has an empty loop: it derives itself"
            )
        for name, rule in self.rules.items():
            for item, _ in walk_items(rule.body):
                if isinstance(item, Repeat) and _can_match(
                    item.item, nullable_rules, nullable=True
                ):
                    cause = f"<{name}> has an empty loop: it repeats an item that may be empty"
                    raise self.make_error(item.line, cause)
                if isinstance(item, Reference) and item.is_word and item.name in nullable_rules:
                    cause = f"the word {item.name!r} needs a sound, but <{item.name}> may be empty"
                    raise self.make_error(item.line, cause)

    def make_error(self, line: int, cause: str) -> InputError:
        return make_syntax_error(self.origin, line, cause)

    @property
    def first_line(self) -> int:
        """The line number of the first public rule."""
        return min(rule.line for rule in self.rules.values() if rule.public)

    def iter_items(self) -> Iterator[Item]:
        return (item for rule in self.rules.values() for item, _ in walk_items(rule.body))

    @cached_property
    def recursive(self) -> list[str]:
        """The rules that refer to themselves, directly or not."""
        used = {
            name: {item.name for item, _ in walk_items(rule.body) if isinstance(item, Reference)}
            for name, rule in self.rules.items()
        }
        return _find_cyclic_rules(used)

    def _find_matching_rules(self, nullable: bool) -> set[str]:
        known: set[str] = set()
        while added := {
            name
            for name, rule in self.rules.items()
            if name not in known and _can_match(rule.body, known, nullable)
        }:
            known |= added
        return known


def format_segment_label(word: str, index: int) -> str:
    """The class name for segment `index` (from 0) of `word`. A grammar joins such classes."""
    return f"{word}.{index + 1}"


def make_syntax_error(origin: str, line: int, cause: str) -> InputError:
    return InputError(f"{origin}, line {line}: {cause}")


def _can_match(item: Item, rules: set[str], nullable: bool) -> bool:
    """Whether `item` matches some string (the empty one if `nullable`), given that `rules` do."""
    if isinstance(item, Reference):
        return item.name in rules
    if isinstance(item, Label | Alternatives) and not get_children(item):
        return not nullable
    quantifier = any if isinstance(item, Alternatives) else all
    return quantifier(_can_match(child, rules, nullable) for child in get_children(item))


def _iter_unit_rules(item: Item, nullable_rules: set[str]) -> Iterator[str]:
    """Yield the rules that can match the whole of `item`, with all else in it empty."""
    if isinstance(item, Reference):
        yield item.name
    parts: Iterable[Item] = get_children(item)
    if isinstance(item, Concatenation):
        required = [part for part in parts if not _can_match(part, nullable_rules, nullable=True)]
        parts = () if len(required) > 1 else required or parts
    for part in parts:
        yield from _iter_unit_rules(part, nullable_rules)


def _find_cyclic_rules(successors: Mapping[str, set[str]]) -> list[str]:
    closure = {name: set(reachable) for name, reachable in successors.items()}
    for middle, middle_closure in closure.items():
        for reachable in closure.values():
            if middle in reachable:
                reachable |= middle_closure
    return [name for name, reachable in closure.items() if name in reachable]
