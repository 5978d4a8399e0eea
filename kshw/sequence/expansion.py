"""Inlines a grammar's non-recursive rules, giving an automaton with epsilon arcs."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from kshw.sequence.grammar import (
    Alternatives,
    Concatenation,
    DurationConstraint,
    Grammar,
    Item,
    Label,
    Reference,
    Repeat,
)

MAX_ITEMS = 5000
MAX_CALLS = 64

START_STATE = 0
"""The state between phrases."""
PHRASE_COST = 1
"""It makes one phrase cheaper than the same words in two."""
WRONG_LENGTH_COST = 24
COST_PER_NAT = 4
"""The cost of an alternative for each factor of e that its weight is below the largest."""


class Open(NamedTuple):
    """The start of a rule in the parse tree."""

    name: str
    is_word: bool


class Close(NamedTuple):
    """The end of the innermost open rule."""


class Sound(NamedTuple):
    """Matches one or more symbols, and any gap after them, and leads to the state `target`."""

    target: int
    class_number: int
    weights: tuple[int, int]
    """The cost of starting it at a short symbol, and at a long one."""
    word: str | None
    """Its label, if it is a word by itself and not part of one."""


class Call(NamedTuple):
    """Matches the subnetwork of `rule`, which starts at the state `entry`."""

    target: int
    entry: int
    rule: str


class End(NamedTuple):
    """The end of the subnetwork that starts at `entry`, or of a phrase if that is `START_STATE`."""

    entry: int


Goal = Sound | Call | End


class _EpsilonArc(NamedTuple):
    target: int
    weight: int = 0
    bracket: Open | Close | None = None


class _Context(NamedTuple):
    line: int
    in_word: bool = False
    long: bool | None = None


class Expansion:
    """Numbered nodes, each with the indices of the `goals` that leave it, and its epsilon arcs."""

    def __init__(self, grammar: Grammar, penalty: int) -> None:
        self.goals: list[Goal] = []
        self.goal_indices: dict[int, list[int]] = defaultdict(list)
        self.epsilon_arcs: dict[int, list[_EpsilonArc]] = defaultdict(list)
        self.lines = [grammar.first_line]
        self._grammar, self._penalty, self._call_count = grammar, penalty, 0
        self._entries: dict[tuple[str, bool, bool | None], int] = {}
        self._pending: list[tuple[Item, int, int, _Context]] = []

        end = self._add_node(_Context(grammar.first_line))
        self._add_goal(end, End(START_STATE))
        for name, rule in grammar.rules.items():
            if rule.public:
                start = self._add_node(context := _Context(rule.line))
                self.epsilon_arcs[START_STATE].append(_EpsilonArc(start, PHRASE_COST))
                self._pending.append((Reference(name, rule.line), start, end, context))
        # The list grows during iteration, so a long chain of rules needs no deep recursion.
        for item, source, target, context in self._pending:
            self._connect_item(item, source, target, context)
            if len(self._pending) > MAX_ITEMS:
                cause = f"with its rules inlined, the grammar exceeds the limit of {MAX_ITEMS}"
                raise grammar.make_error(context.line, f"{cause} items")

    def _add_node(self, context: _Context) -> int:
        self.lines.append(context.line)
        return len(self.lines) - 1

    def _add_goal(self, source: int, goal: Goal) -> None:
        self.goal_indices[source].append(len(self.goals))
        self.goals.append(goal)

    def _connect_item(self, item: Item, source: int, target: int, context: _Context) -> None:
        """No item adds an arc into its source or out of its target, so items can share both."""
        match item:
            case Label(index):
                short, long = (
                    self._penalty + WRONG_LENGTH_COST * (context.long not in (None, is_long))
                    for is_long in (False, True)
                )
                word = None if context.in_word else self._grammar.labels[index]
                self._add_goal(source, Sound(target, index + 1, (short, long), word))
            case Concatenation(()):
                self.epsilon_arcs[source].append(_EpsilonArc(target))
            case Concatenation(items):
                nodes = [source, *(self._add_node(context) for _ in items[1:]), target]
                for part, (start, end) in zip(items, pairwise(nodes), strict=True):
                    self._pending.append((part, start, end, context))
            case Alternatives(items, weights):
                max_log_weight = math.log(max(weights, default=1))
                for part, weight in zip(items, weights, strict=True):
                    start = source
                    if cost := round(COST_PER_NAT * (max_log_weight - math.log(weight))):
                        start = self._add_node(context)
                        self.epsilon_arcs[source].append(_EpsilonArc(start, cost))
                    self._pending.append((part, start, target, context))
            case Repeat(body):
                start, end = self._add_inner_nodes(source, target, context)
                self.epsilon_arcs[end].append(_EpsilonArc(start))
                self._pending.append((body, start, end, context))
            case DurationConstraint(body, is_long):
                self._pending.append((body, source, target, context._replace(long=is_long)))
            case Reference():
                self._connect_reference(item, source, target, context)

    def _connect_reference(
        self, reference: Reference, source: int, target: int, context: _Context
    ) -> None:
        name, rule = reference.name, self._grammar.rules[reference.name]
        bracket = Open(name, reference.is_word and not context.in_word)
        context = _Context(rule.line, context.in_word or reference.is_word, context.long)
        start, end = self._add_inner_nodes(source, target, context, bracket)
        if name not in self._grammar.recursive:
            self._pending.append((rule.body, start, end, context))
            return
        key = name, context.in_word, context.long
        if key not in self._entries:
            entry, last = self._add_node(context), self._add_node(context)
            self._entries[key] = entry
            self._add_goal(last, End(entry))
            self._pending.append((rule.body, entry, last, context))
        self._add_goal(start, Call(end, self._entries[key], name))
        self._call_count += 1
        if self._call_count > MAX_CALLS:
            cause = f"the grammar passes the limit of {MAX_CALLS} uses of recursive rules"
            raise self._grammar.make_error(reference.line, cause)

    def _add_inner_nodes(
        self, source: int, target: int, context: _Context, bracket: Open | None = None
    ) -> tuple[int, int]:
        start, end = self._add_node(context), self._add_node(context)
        self.epsilon_arcs[source].append(_EpsilonArc(start, bracket=bracket))
        self.epsilon_arcs[end].append(_EpsilonArc(target, bracket=Close() if bracket else None))
        return start, end
