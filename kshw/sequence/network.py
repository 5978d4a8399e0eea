"""A grammar as a recursive transition network, for both the chart parser and the automaton.

It has no epsilon arcs: every transition leads to a sound, a recursive rule or the end of a rule.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from kshw.sequence.expansion import START_STATE, Call, Close, End, Expansion, Goal, Open, Sound
from kshw.sequence.grammar import Grammar
from kshw.spec.segmenter import MAX_GAP_COST

MAX_TRANSITIONS = 10_000
MAX_VISITS = 20 * MAX_TRANSITIONS
"""Bounds the epsilon-closure search, which may traverse many empty rules."""


class Transition(NamedTuple):
    """`to` is an index into the network's `goals`, and `word` is the word that it starts."""

    to: int
    weight: int
    brackets: tuple[Open | Close, ...]
    word: str | None


class Network:
    """`transitions[state]` lead from each state to `goals`. States with equal ones are merged."""

    def __init__(self, grammar: Grammar, penalty: int) -> None:
        self._grammar, self._expansion = grammar, Expansion(grammar, penalty)
        self._state_numbers: dict[tuple[Transition, ...], int] = {}
        self._states: dict[int, int] = {}
        self._visit_count = self._transition_count = 0
        self._resolve_state(START_STATE)
        self.goals = list(map(self._renumber_goal, self._expansion.goals))
        self.transitions = list(self._state_numbers)
        self.sounds = {to: goal for to, goal in enumerate(self.goals) if isinstance(goal, Sound)}
        self.sound_transitions: dict[int, list[tuple[int, Transition]]] = defaultdict(list)
        """By class number: the transitions to its sounds, each with its source state."""
        for state, transitions in enumerate(self.transitions):
            for transition in (
                transition for transition in transitions if transition.to in self.sounds
            ):
                self.sound_transitions[self.sounds[transition.to].class_number].append(
                    (state, transition)
                )
        self.rule_transitions = [
            [transition for transition in transitions if transition.to not in self.sounds]
            for transitions in self.transitions
        ]
        """By state: the transitions to a `Call` or an `End`."""

    def find_initial_classes(self) -> set[int]:
        """The classes that can start a phrase, treating every recursive rule as nullable."""
        class_numbers, states = set(), [START_STATE]
        for state in states:
            for goal in (self.goals[transition.to] for transition in self.transitions[state]):
                if isinstance(goal, Sound):
                    class_numbers.add(goal.class_number)
                elif isinstance(goal, Call):
                    states += {goal.entry, goal.target} - set(states)
        return class_numbers

    def _renumber_goal(self, goal: Goal) -> Goal:
        if not isinstance(goal, End):
            goal = goal._replace(target=self._resolve_state(goal.target))
        return (
            goal
            if isinstance(goal, Sound)
            else goal._replace(entry=self._resolve_state(goal.entry))
        )

    def _resolve_state(self, node: int) -> int:
        if node not in self._states:
            transitions = tuple(
                sorted(
                    self._find_transitions(node),
                    key=lambda transition: (transition.to, transition.word or ""),
                )
            )
            self._transition_count += len(transitions) * (transitions not in self._state_numbers)
            self._states[node] = self._state_numbers.setdefault(
                transitions, len(self._state_numbers)
            )
            if self._transition_count > MAX_TRANSITIONS or self._visit_count > MAX_VISITS:
                cause = f"the grammar exceeds the limit of {MAX_TRANSITIONS} transitions"
                raise self._grammar.make_error(self._expansion.lines[node], cause)
        return self._states[node]

    def _find_transitions(self, start: int) -> Iterator[Transition]:
        """Yield the lowest-cost transition to each goal, with and without a new word."""
        expansion, order, seen = self._expansion, count(), set()
        agenda: list[tuple[int, int, int, tuple[Open | Close, ...], str | None]]
        agenda = [(0, next(order), start, (), None)]
        while agenda:
            weight, _, node, brackets, word = heappop(agenda)
            if (node, word) in seen:
                continue
            seen.add((node, word))
            self._visit_count += 1 + len(brackets) // 8
            for index in expansion.goal_indices[node]:
                goal = expansion.goals[index]
                name = word or (goal.word if isinstance(goal, Sound) else None)
                if not (start == START_STATE and isinstance(goal, End)):
                    yield Transition(index, min(weight, MAX_GAP_COST), brackets, name)
            for target, arc_weight, bracket in expansion.epsilon_arcs[node]:
                next_word = bracket.name if isinstance(bracket, Open) and bracket.is_word else word
                next_brackets = brackets if bracket is None else (*brackets, bracket)
                heappush(
                    agenda, (weight + arc_weight, next(order), target, next_brackets, next_word)
                )
