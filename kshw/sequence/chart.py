"""An active chart parser: Earley's predict, scan and complete, with the lowest-cost edge first.

A vertex lies between adjacent symbols. A sound may span any number of symbols, at their cost for
its class, so sound and word boundaries are known only from the finished parse. Ties go to the
first candidate, and candidates come in the order of the automaton's arcs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import compress, count, islice
from operator import itemgetter
from typing import NamedTuple

from kshw.golden.segmenter import Symbol
from kshw.sequence.expansion import START_STATE, Call, Close, End, Goal, Open
from kshw.sequence.network import Network, Transition
from kshw.spec.segmenter import GAP

MAX_ORIGINS = 12
"""The beam width: the number of lowest-cost origins kept for each state and vertex."""
MAX_NEW_EDGES = 4000
"""The maximum number of edges that recursive rules add at one vertex. These two limits bound the
work on an ambiguous grammar. Without recursion there is one origin, and the search is exact."""


class TerminalMatch(NamedTuple):
    """The symbol at `symbol_index` starts a sound of `class_number`, or with None continues one."""

    symbol_index: int
    class_number: int | None


ParseAction = Open | Close | TerminalMatch
Backtrace = ParseAction | tuple["Backtrace", ...]
"""Parse actions in order, as a tree, so that edges share their common prefix."""

Edge = tuple[int, int, str, Backtrace]
"""The cost since the start of the chart, the vertex at which the rule started, and the words and
the backtrace since then. The words only distinguish N-best parses. A plain tuple is fastest."""

_get_cost, _get_rank = itemgetter(0), itemgetter(0, 1)
"""At equal cost the earliest origin comes first, since it is closest to completing a phrase."""


class _Prediction(NamedTuple):
    """A recursive rule that was predicted at some vertex."""

    cost: int
    callers: list[tuple[Call, Edge]]
    empty: list[Edge]
    """Its matches of zero length."""


class Chart:
    """The chart after `symbols`, with up to `best` parses that differ in their words.

    A parse is any number of phrases. The symbols outside them count as gaps.
    """

    def __init__(self, network: Network, symbols: Iterable[Symbol], best: int = 1) -> None:
        self._network, self._best, self._sounds = network, best, network.sounds
        self._vertex, self._beam_width = 0, MAX_ORIGINS + best - 1
        self._predictions: dict[tuple[int, int], _Prediction] = {}
        self._sound_edges: dict[int, list[Edge]] = {}
        """By goal: the edges that are inside a sound."""
        self._gap_edges: dict[int, list[Edge]] = {START_STATE: [(0, 0, "", ())]}
        """By state: the edges whose sound has ended."""
        self.active: dict[int, list[Edge]] = {}
        self.start_costs: list[int] = []
        """By vertex: the cost of the best parse of the symbols before it."""
        self._close_vertex()
        for symbol in symbols:
            self._scan_symbol(symbol)

    @property
    def min_cost(self) -> int:
        """The cost of the best path, which may end inside a phrase."""
        return min(_get_cost(edge) for edges in self._gap_edges.values() for edge in edges)

    def get_parses(self) -> list[tuple[int, list[ParseAction]]]:
        """The cost and the actions of each parse, in order of cost."""
        return [
            (cost, list(_flatten_backtrace(backtrace)))
            for cost, _, _, backtrace in self.active[START_STATE]
        ]

    def _scan_symbol(self, symbol: Symbol) -> None:
        """Advance every edge over one symbol."""
        costs, sounds = symbol.costs, self._sounds
        sound_edges: dict[int, list[Edge]] = defaultdict(list)
        for class_number in compress(count(), symbol.is_candidate):
            action = TerminalMatch(self._vertex, class_number)
            for state, transition in self._network.sound_transitions[class_number]:
                if edges := self.active.get(state):
                    added_cost = sounds[transition.to].weights[symbol.is_long] + costs[class_number]
                    sound_edges[transition.to] += [
                        self._extend_edge(edge, transition, added_cost, action) for edge in edges
                    ]
        action = TerminalMatch(self._vertex, None)
        for goal, edges in self._sound_edges.items():
            added_cost, extended = costs[sounds[goal].class_number], sound_edges[goal]
            for cost, origin, words, backtrace in edges:
                extended.append((cost + added_cost, origin, words, (backtrace, action)))
        self._sound_edges = {
            goal: self._prune_edges(sound_edges[goal]) for goal in sorted(sound_edges)
        }

        gap_edges: dict[int, list[Edge]] = defaultdict(list)
        for state, edges in (self._gap_edges | {START_STATE: self.active[START_STATE]}).items():
            for cost, origin, words, backtrace in edges:
                gap_edges[state].append((cost + costs[GAP], origin, words, backtrace))
        for goal, edges in self._sound_edges.items():
            gap_edges[sounds[goal].target] += edges
        self._gap_edges = {
            state: self._prune_edges(gap_edges[state]) for state in sorted(gap_edges)
        }
        self._vertex += 1
        self._close_vertex()

    def _close_vertex(self) -> None:
        """Find all edges that end at this vertex. Phrases complete before the next ones start."""
        rule_transitions = self._network.rule_transitions
        self.active = {
            state: edges for state, edges in self._gap_edges.items() if not rule_transitions[state]
        }
        inner = {
            state: edges for state, edges in self._gap_edges.items() if rule_transitions[state]
        }
        start_edges = inner.pop(START_STATE, None) or self.active[START_STATE]
        start_edges = self._prune_edges(start_edges + self._expand_edges(inner))
        if rule_transitions[START_STATE]:
            self._expand_edges({START_STATE: start_edges})
        self.active[START_STATE] = start_edges
        self.start_costs.append(_get_cost(start_edges[0]))

    def _expand_edges(self, seeds: dict[int, list[Edge]]) -> list[Edge]:
        """Activate `seeds` and their closure under predict and complete. Returns the edges that
        complete a phrase."""
        order = count()
        agenda = sorted(
            (_get_rank(edge), next(order), state, edge)
            for state, edges in seeds.items()
            for edge in edges
        )
        word_sequences: dict[tuple[int, int], set[str]] = defaultdict(set)
        finished: list[tuple[int, Edge]] = []
        remaining_edges = MAX_NEW_EDGES
        while agenda:
            _, _, state, edge = heappop(agenda)
            if not self._register_word_sequence(word_sequences[state, edge[1]], edge):
                continue
            (active := self.active.setdefault(state, [])).append(edge)
            for transition in self._network.rule_transitions[state]:
                goal = self._network.goals[transition.to]
                extended = self._extend_edge(edge, transition)
                is_in_beam = isinstance(goal, End) or len(active) <= self._beam_width
                if isinstance(goal, End) and goal.entry == START_STATE:
                    finished.append((state, extended))
                elif remaining_edges > 0 and is_in_beam:
                    successors = self._apply_rule(goal, extended)
                    for target, successor in islice(successors, remaining_edges):
                        heappush(agenda, (_get_rank(successor), next(order), target, successor))
                        remaining_edges -= 1
        return [edge for _, edge in sorted(finished, key=itemgetter(0))]

    def _apply_rule(self, goal: Goal, edge: Edge) -> Iterator[tuple[int, Edge]]:
        """Predict a rule, or complete one."""
        if isinstance(goal, End):
            prediction = self._predictions[goal.entry, edge[1]]
            if edge[1] == self._vertex:
                prediction.empty.append(edge)
            for call, caller in prediction.callers:
                yield call.target, _combine_edges(caller, edge, prediction)
        elif isinstance(goal, Call):
            key = goal.entry, self._vertex
            if key not in self._predictions:
                self._predictions[key] = _Prediction(edge[0], [], [])
                yield goal.entry, (edge[0], self._vertex, "", ())
            prediction = self._predictions[key]
            prediction.callers.append((goal, edge))
            for inner in prediction.empty:
                yield goal.target, _combine_edges(edge, inner, prediction)

    def _extend_edge(
        self, edge: Edge, transition: Transition, added_cost: int = 0, action: Backtrace = ()
    ) -> Edge:
        cost, origin, words, backtrace = edge
        if self._best > 1 and transition.word:
            words += transition.word + "\n"
        cost += transition.weight + added_cost
        return cost, origin, words, (backtrace, transition.brackets, action)

    def _prune_edges(self, edges: list[Edge]) -> list[Edge]:
        if len(edges) == 1:
            return edges
        if self._best == 1 and not self._predictions:
            return [min(edges, key=_get_cost)]
        word_sequences: dict[int, set[str]] = defaultdict(set)
        kept = (
            edge
            for edge in sorted(edges, key=_get_rank)
            if self._register_word_sequence(word_sequences[edge[1]], edge)
        )
        return list(islice(kept, self._beam_width))

    def _register_word_sequence(self, word_sequences: set[str], edge: Edge) -> bool:
        if len(word_sequences) == self._best or edge[2] in word_sequences:
            return False
        word_sequences.add(edge[2])
        return True


def _combine_edges(caller: Edge, inner: Edge, prediction: _Prediction) -> Edge:
    cost, origin, words, backtrace = caller
    return cost + inner[0] - prediction.cost, origin, words + inner[2], (backtrace, inner[3])


def _flatten_backtrace(backtrace: Backtrace) -> Iterator[ParseAction]:
    pending = [backtrace]
    while pending:
        backtrace = pending.pop()
        if isinstance(backtrace, Open | Close | TerminalMatch):
            yield backtrace
        else:
            pending += reversed(backtrace)
