"""Compiles a non-recursive grammar to the on-chip decoder's automaton."""

from dataclasses import replace
from itertools import accumulate

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.sequence.expansion import START_STATE, Call
from kshw.sequence.language import Language
from kshw.spec.decoder import IN_WORD, MAX_ARCS, MAX_WORDS, Arc, Automaton
from kshw.spec.segmenter import GAP

_State = tuple[str, int]
"""A kind and an index: "sound" with a goal of the network, "gap" with a state, or "best"."""


def attach_automaton(language: Language) -> Model:
    """`language.model` with the grammar's automaton, for a chip that reports phrases."""
    if not isinstance(language.model.source, FrontEnd):
        raise InputError("a model of precomputed features runs a grammar on the host only")
    return replace(language.model, automaton=compile_automaton(language))


def compile_automaton(language: Language) -> Automaton:
    grammar, network = language.grammar, language.network
    for call in (goal for goal in network.goals if isinstance(goal, Call)):
        cause = f"<{call.rule}> is recursive, so it runs on the host but not on a chip"
        raise grammar.make_error(grammar.rules[call.rule].line, f"{cause}; * and + run on both")

    words = language.vocabulary
    sounds = network.sounds
    gaps = [*range(START_STATE + 1, len(network.transitions)), START_STATE]
    incoming: dict[_State, list[tuple[_State, Arc]]] = {("sound", goal): [] for goal in sounds}
    incoming |= {("gap", state): [(("gap", state), Arc(0, False, True, GAP))] for state in gaps}
    for state, transitions in enumerate(network.transitions):
        for to, weight, _, word in transitions:
            target, arc = ("gap", START_STATE), Arc(0, weight=weight)
            if sound := sounds.get(to):
                short, long = (weight + start_cost for start_cost in sound.weights)
                code = 2 * words.index(word) + 2 + (state == START_STATE) if word else IN_WORD
                arc = Arc(0, False, True, sound.class_number, True, short, short ^ long, code)
                target = "sound", to
            incoming[target].append((("gap", state), arc))
    for goal, sound in sounds.items():
        sound_state = "sound", goal
        incoming[sound_state].append(
            (sound_state, Arc(0, False, True, sound.class_number, code=IN_WORD))
        )
        incoming["gap", sound.target].append((sound_state, Arc(0)))

    for state in gaps[:-1]:
        # A state that only ends a phrase, at no cost, is equivalent to the start state.
        exits = [(each.to in sounds, each.weight) for each in network.transitions[state]]
        if exits == [(False, 0)]:
            _self_loop, *sound_arcs = incoming.pop(("gap", state))
            index = incoming["gap", START_STATE].index((("gap", state), Arc(0)))
            incoming["gap", START_STATE][index : index + 1] = sound_arcs
            gaps.remove(state)
    arc_count = sum(map(len, incoming.values()))
    incoming["best", 0] = [(("gap", state), Arc(0)) for state in gaps]

    state_stops = dict(zip(incoming, accumulate(map(len, incoming.values())), strict=True))
    arcs = tuple(
        arc._replace(source=state_stops[source] - 1, is_first=not index)
        for group in incoming.values()
        for index, (source, arc) in enumerate(group)
    )
    for count, limit, noun in ((len(words), MAX_WORDS, "words"), (arc_count, MAX_ARCS, "arcs")):
        if count > limit:
            cause = f"with {count} {noun}, the grammar exceeds a chip's limit of {limit}"
            raise grammar.make_error(grammar.first_line, f"{cause}; it still runs on the host")
    return Automaton(language.segmenter_spec, arcs, words)
