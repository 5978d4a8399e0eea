"""The JSGF reader. kshw's extensions are tags and comments, so a grammar stays valid JSGF."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import cache
from io import TextIOWrapper
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken, v_args
from lark.exceptions import VisitError
from lark.visitors import Transformer_NonRecursive

from kshw.errors import InputError
from kshw.sequence.grammar import (
    Alternatives,
    Concatenation,
    DurationConstraint,
    Grammar,
    Item,
    Label,
    Reference,
    Repeat,
    Rule,
    format_segment_label,
    make_syntax_error,
    walk_items,
)

MAX_CHARACTERS = 1 << 15
MAX_RULES = 256
MAX_DEPTH = 64
SETTINGS = {
    "pause": (0.01, 30),
    "longest": (0.01, 30),
    "shortest": (0, 1),
    "penalty": (0, 48),
    "long": (0.125, 8),
}
"""The settings that `@name value` can give in a block comment, with their inclusive ranges."""

_HEADER_ENCODING = re.compile(rb"(?i)(?:\xff\xfe|\xfe\xff)?\s*#JSGF[ \t]+[\w.]+[ \t]+([\w.:-]+)")
"""It does not match after a UTF-8 byte order mark, which overrides the header."""
_SPECIAL_RULES: dict[str, Item] = {"NULL": Concatenation(), "VOID": Alternatives()}
_SYNTAX = r"""
    start: _HEADER? name? (import_statement | rule)* -> collect_rules
    name: "grammar" WORD ";"
    import_statement: "import" RULE ";"
    rule: [PUBLIC] RULE "=" choice ";" -> build_rule
    choice: option ("|" option)* -> build_alternatives
    option: [WEIGHT] item+ -> build_concatenation
    ?item: (WORD | QUOTED) -> resolve_token
        | RULE -> resolve_reference
        | "(" choice ")"
        | "[" choice "]" -> build_optional
        | item REPEAT -> build_repeat
        | item TAG -> apply_tag

    _HEADER: /#JSGF[^;\n]*;/i
    PUBLIC: "public"
    RULE: /<[^<>\s]+>/
    WORD: /[^\s;=|*+<>()\[\]{}\/"]+/
    QUOTED: /"(\\.|[^"\\\n])*"/
    WEIGHT: /\/[^\/*\n]+\//
    TAG: /\{(\\.|[^}\\])*\}/s
    REPEAT: "*" | "+"
    COMMENT: /\/\/[^\n]*|\/\*.*?\*\//s
    %ignore COMMENT
    %ignore /\s+/
"""


def read_grammar(path: Path, labels: Sequence[str]) -> Grammar:
    """Read a file in the encoding that its `#JSGF` header declares, or else in UTF-8."""
    try:
        with path.open("rb") as file:
            # Without its zero bytes, the header of a UTF-16 file is ASCII too.
            header = _HEADER_ENCODING.match(file.peek().replace(b"\0", b""))
            encoding = header[1].decode() if header else "UTF-8"
            with TextIOWrapper(file, encoding) as text_file:
                text = text_file.read(MAX_CHARACTERS + 2).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except LookupError:
        cause = f"unknown encoding {encoding!r}; a header looks like `#JSGF V1.0 UTF-8 en;`"
        raise make_syntax_error(str(path), 1, cause) from None
    except UnicodeError:
        raise InputError(
            f"{path}: not valid {encoding} text; save it as {encoding}, or declare its encoding "
            "in the header, as in `#JSGF V1.0 ISO8859-1;`"
        ) from None
    return parse_grammar(text, labels, str(path))


def parse_grammar(text: str, labels: Sequence[str], origin: str = "grammar") -> Grammar:
    """Each token must be one of `labels`, a rule name, or a word with segments in `labels`."""
    if len(text) > MAX_CHARACTERS:
        line = text.count("\n", 0, MAX_CHARACTERS) + 1
        raise make_syntax_error(
            origin, line, f"the grammar exceeds the limit of {MAX_CHARACTERS} characters"
        )
    text = unicodedata.normalize("NFC", text)
    tree = _parse_syntax(text, origin)
    try:
        rules = _RuleBuilder(tree, labels, origin).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None
    if not any(rule.public for rule in rules.values()):
        line = min((rule.line for rule in rules.values()), default=1)
        raise make_syntax_error(
            origin, line, "no rule is public; write one like `public <phrase> = a b;`"
        )
    return Grammar(rules, labels, _parse_settings(text, origin), origin)


@cache
def _get_parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr")


def _parse_syntax(text: str, origin: str) -> Tree:
    try:
        return _get_parser().parse(text)
    except UnexpectedCharacters as error:
        cause = f"unexpected character {error.char!r}, or an unclosed delimiter"
        raise make_syntax_error(origin, error.line, cause) from None
    except UnexpectedToken as error:
        actual = "end of the file" if error.token.type == "$END" else f"{str(error.token)!r:.40}"
        accepted = error.accepts or set()
        closers = {"SEMICOLON": "a ;", "RPAR": "a )", "RSQB": "a ]", "EQUAL": "an ="}
        hints = [
            f"is {name} missing before it?" for key, name in closers.items() if key in accepted
        ]
        hint = next(iter(hints), "a rule looks like `<name> = a [b] (c | <other>)+;`")
        raise make_syntax_error(
            origin, max(error.line, 1), f"unexpected {actual}; {hint}"
        ) from None


def _parse_settings(text: str, origin: str) -> dict[str, float]:
    settings: dict[str, float] = {}
    tokens = _get_parser().lex(text, dont_ignore=True)
    for comment in (token for token in tokens if token.startswith("/*")):
        for match in re.finditer(r"(?<![\w.])@(\w+)[ \t]*([^\s*]*)", comment):
            name, value = match[1].lower(), _parse_number(match[2])
            line = (comment.line or 1) + comment.count("\n", 0, match.start())
            if name not in SETTINGS:
                # Tags such as @author belong to JSGF.
                for suggestion in get_close_matches(name, SETTINGS, 1, cutoff=0.75):
                    raise make_syntax_error(
                        origin, line, f"unknown setting @{name}; is it @{suggestion}?"
                    )
                continue
            low, high = SETTINGS[name]
            if name in settings:
                raise make_syntax_error(origin, line, f"@{name} is set twice")
            if not low <= value <= high:
                cause = f"@{name} must be in [{low}, {high}], got {match[2]!r:.20}"
                raise make_syntax_error(origin, line, cause)
            settings[name] = value
    return settings


def _parse_number(text: str) -> float:
    try:
        return float(text.strip().removesuffix("f"))
    except ValueError:
        return math.nan


@v_args(inline=True)
class _RuleBuilder(Transformer_NonRecursive):
    """Lark calls each public method for the alias of the same name in `_SYNTAX`."""

    def __init__(self, tree: Tree, labels: Sequence[str], origin: str) -> None:
        super().__init__()
        self._labels = [unicodedata.normalize("NFC", label) for label in labels]
        self._origin = origin
        self._names: set[str] = set()
        self._segment_rules: dict[str, Rule] = {}
        self._prefixes = [""]
        for statement in tree.children:
            assert isinstance(statement, Tree)
            self._declare_statement(statement.data, *statement.children)

    def _declare_statement(self, kind: str, *parts: Any) -> None:
        if kind == "name":
            self._prefixes += [f"{parts[0]}.", f"{parts[0].rpartition('.')[2]}."]
        elif kind == "import_statement":
            raise self._make_error(
                parts[0], "imports are not supported; copy the rules into this file"
            )
        elif (name := parts[1][1:-1]) in self._names or name in _SPECIAL_RULES:
            raise self._make_error(parts[1], f"<{name}> is already defined")
        elif len(self._names) == MAX_RULES:
            raise self._make_error(parts[1], f"the grammar exceeds the limit of {MAX_RULES} rules")
        else:
            self._names.add(name)

    def collect_rules(self, *statements: Any) -> dict[str, Rule]:
        return (
            dict(statement for statement in statements if isinstance(statement, tuple))
            | self._segment_rules
        )

    def build_rule(self, public: Token | None, name: Any, body: Item) -> tuple[str, Rule]:
        if any(depth > MAX_DEPTH for _, depth in walk_items(body)):
            raise self._make_error(name, f"{name} exceeds the nesting limit of {MAX_DEPTH} levels")
        return name[1:-1], Rule(body, name.line, public is not None)

    def build_alternatives(self, *options: tuple[Token | None, Item]) -> Item:
        texts = [text for text, _ in options if text]
        if 0 < len(texts) < len(options):
            raise self._make_error(texts[0], "give a weight to every alternative, or to none")
        weighted = [(item, self._parse_weight(text) if text else 1.0) for text, item in options]
        possible = [(item, weight) for item, weight in weighted if weight]
        return possible[0][0] if len(possible) == 1 else Alternatives(*zip(*possible, strict=True))

    def build_concatenation(self, weight: Token | None, *items: Item) -> tuple[Token | None, Item]:
        return weight, items[0] if len(items) == 1 else Concatenation(items)

    def build_optional(self, item: Item) -> Item:
        return Alternatives((item, Concatenation()), (1, 1))

    def build_repeat(self, item: Item, sign: Any) -> Item:
        return (
            Repeat(item, sign.line) if sign == "+" else self.build_optional(Repeat(item, sign.line))
        )

    def apply_tag(self, item: Item, tag: Any) -> Item:
        text = tag[1:-1].strip().lower()
        return (
            DurationConstraint(item, text == "long", tag.line)
            if text in ("short", "long")
            else item
        )

    def resolve_token(self, token: Any) -> Item:
        name = re.sub(r"\\(.)", r"\1", token[1:-1]) if token.type == "QUOTED" else str(token)
        if name in self._labels:
            return Label(self._labels.index(name))
        if name in self._names:
            return Reference(name, token.line, is_word=True)
        parts = takewhile(
            self._labels.__contains__, (format_segment_label(name, k) for k in count())
        )
        if segments := tuple(Label(self._labels.index(part)) for part in parts):
            self._segment_rules.setdefault(
                name, Rule(Concatenation(segments), token.line, public=False)
            )
            return Reference(name, token.line, is_word=True)
        known = ", ".join(map(repr, _find_similar_names(name, self._labels)))
        raise self._make_error(token, f"unknown label {name!r:.40}; the model has {known}")

    def resolve_reference(self, token: Any) -> Item:
        name = token[1:-1]
        if name in _SPECIAL_RULES:
            return _SPECIAL_RULES[name]
        for prefix in self._prefixes:
            if name.removeprefix(prefix) in self._names:
                return Reference(name.removeprefix(prefix), token.line)
        known = ", ".join(f"<{rule}>" for rule in _find_similar_names(name, sorted(self._names)))
        raise self._make_error(token, f"undefined rule <{name:.40}>; the grammar has {known}")

    def _parse_weight(self, text: Token) -> float:
        if not 0 <= (weight := _parse_number(text[1:-1])) < math.inf:
            raise self._make_error(
                text, f"a weight must be a non-negative number, got {text[1:-1]!r:.20}"
            )
        return weight

    def _make_error(self, token: Any, cause: str) -> InputError:
        return make_syntax_error(self._origin, token.line, cause)


def _find_similar_names(name: str, known: Collection[str], max_count: int = 12) -> Collection[str]:
    return known if len(known) <= max_count else get_close_matches(name, known, max_count, cutoff=0)
