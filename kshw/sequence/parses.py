"""Decoder results: timed words, phrases and parse trees."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kshw.golden.segmenter import Symbol
from kshw.sequence.chart import ParseAction, TerminalMatch
from kshw.sequence.expansion import Open

StepsToSeconds = Callable[[int, int], tuple[float, float]]
"""Converts the steps [start, stop) to a start and an end in seconds."""


class Word(NamedTuple):
    start: float
    end: float
    text: str


@dataclass
class Node:
    """A rule or, with no children, one sound. It covers the steps [`start`, `stop`)."""

    name: str
    is_word: bool
    start: int = 0
    stop: int = 0
    children: list[Node] = field(default_factory=list)

    def __str__(self) -> str:
        """Such as `(command go (direction left))`."""
        parts: list[str] = []
        pending: list[Node | None] = [self]
        while pending:
            node = pending.pop()
            parts.append(f" {'(' * bool(node.children)}{node.name}" if node else ")")
            if node and node.children:
                pending += [None, *reversed(node.children)]
        return "".join(parts).lstrip()

    def iter_words(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            if (node := pending.pop()).is_word:
                yield node
            else:
                pending += reversed(node.children)


class Phrase(NamedTuple):
    """One match of a public rule. A chip reports no tree."""

    words: tuple[Word, ...]
    tree: Node | None = None

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end


class Parse(NamedTuple):
    """One parse of an utterance. It has no phrases if skipping every sound costs least."""

    phrases: tuple[Phrase, ...]
    cost: int
    start: float
    end: float
    """`start` and `end` are those of the utterance, in seconds."""

    @property
    def words(self) -> list[Word]:
        return [word for phrase in self.phrases for word in phrase.words]


def build_trees(
    actions: Iterable[ParseAction], symbols: Sequence[Symbol], labels: Sequence[str]
) -> list[Node]:
    """The parse tree of each phrase. Rules with an empty match are omitted."""
    stack = [Node("", is_word=False)]
    for action in actions:
        siblings = stack[-1].children
        if isinstance(action, Open):
            stack.append(Node(action.name, action.is_word))
        elif isinstance(action, TerminalMatch):
            symbol = symbols[action.symbol_index]
            if action.class_number:
                siblings.append(Node(labels[action.class_number - 1], True, symbol.start))
            siblings[-1].stop = symbol.stop
        elif (node := stack.pop()).children:
            node.start, node.stop = siblings[0].start, siblings[-1].stop
            stack[-1].children.append(node)
    return stack[0].children


def build_phrase(tree: Node, to_seconds: StepsToSeconds) -> Phrase:
    words = (Word(*to_seconds(node.start, node.stop), node.name) for node in tree.iter_words())
    return Phrase(tuple(words), tree)
