"""The host's phrase decoder: from a model's steps, through the segmenter and the parser."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from kshw.errors import InputError
from kshw.golden.results import Steps, convert_steps_to_seconds
from kshw.golden.segmenter import Segmenter, Symbol
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.sequence.chart import Chart
from kshw.sequence.grammar import DurationConstraint, Grammar
from kshw.sequence.jsgf import read_grammar
from kshw.sequence.network import Network
from kshw.sequence.parses import Node, Parse, Phrase, build_phrase, build_trees
from kshw.sequence.windows import WINDOW_SYMBOLS, find_cut
from kshw.spec.segmenter import GAP, RATIO_UNIT, SegmenterSpec

MAX_BEST = 20
MAX_RUN_STEPS = 8000

DEFAULTS = {"pause": 1.0, "longest": 1.0, "shortest": 0.02, "penalty": 8, "long": 1.375}
SPOTTER_PENALTY = 1
INITIAL_MEAN_SECONDS = 0.15
VECTOR_STEP_SECONDS = 0.01
"""Precomputed features have no frame rate, and are assumed to have this period."""
COSTS_PER_SENSITIVITY_STEP = 2


class Language:
    """`grammar` compiled for the classes and the step rate of `model`."""

    def __init__(self, model: Model, grammar: Grammar) -> None:
        self.model, self.grammar = model, grammar
        settings = _resolve_settings(model, grammar)
        self.network = Network(grammar, round(settings["penalty"]))
        self.segmenter_spec = _make_segmenter_spec(model, settings, self.network)
        if not self.segmenter_spec.initial_classes:
            raise grammar.make_error(grammar.first_line, "no public rule matches any sound")
        transitions = chain.from_iterable(self.network.transitions)
        self.vocabulary = tuple(dict.fromkeys(each.word for each in transitions if each.word))
        self._to_seconds = partial(convert_steps_to_seconds, model)

    def parse(self, results: Iterable[Steps], best: int = 1) -> Iterator[list[Parse]]:
        """Yield the `best` lowest-cost parses of each utterance, as soon as it ends."""
        if not 1 <= best <= MAX_BEST:
            raise InputError(f"best must be from 1 to {MAX_BEST}, got {best}")
        symbols: list[Symbol] = []
        for symbol in self.iter_symbols(results):
            symbols.append(symbol)
            if symbol.is_final or len(symbols) == WINDOW_SYMBOLS:
                cut = len(symbols)
                if not symbol.is_final:
                    cut = find_cut(self.network, symbols, self.model.classes, self._to_seconds)
                sounds = [each for each in symbols[:cut] if each.class_number != GAP] or symbols
                span = self._to_seconds(sounds[0].start, sounds[-1].stop)
                yield [
                    Parse(
                        tuple(build_phrase(tree, self._to_seconds) for tree in trees), cost, *span
                    )
                    for cost, trees in self._parse_symbols(symbols[:cut], best)
                ]
                del symbols[:cut]

    def decode_phrases(self, results: Iterable[Steps]) -> Iterator[Phrase]:
        """Yield the phrases of the best parse of each utterance."""
        return (phrase for parses in self.parse(results) for phrase in parses[0].phrases)

    def decode_words(self, results: Iterable[Steps]) -> list[str]:
        return [word.text for phrase in self.decode_phrases(results) for word in phrase.words]

    def iter_symbols(self, results: Iterable[Steps]) -> Iterator[Symbol]:
        """Yield the segmenter's output."""
        segmenter = Segmenter(self.segmenter_spec)
        for steps in results:
            yield from segmenter.push(steps)
        yield from segmenter.flush()

    def _parse_symbols(self, symbols: Sequence[Symbol], best: int) -> list[tuple[int, list[Node]]]:
        parses = Chart(self.network, symbols, best).get_parses()
        return [
            (cost, build_trees(actions, symbols, self.model.classes)) for cost, actions in parses
        ]


def load_language(model: Model, path: str | Path) -> Language:
    """Read a JSGF file whose tokens are the model's classes."""
    return Language(model, read_grammar(Path(path), model.classes))


def _resolve_settings(model: Model, grammar: Grammar) -> dict[str, float]:
    timed = next(
        (item for item in grammar.iter_items() if isinstance(item, DurationConstraint)), None
    )
    if timed and model.events.span:
        cause = "{short} and {long} need a frame classifier; this model is a keyword spotter"
        raise grammar.make_error(timed.line, cause)
    settings = dict(DEFAULTS)
    if model.events.span:
        # A keyword spotter's threshold already acts as an insertion penalty.
        settings["penalty"] = SPOTTER_PENALTY
    if model.events.span or (model.events.delay and not timed):
        # A model with lookahead may give the correct label for only one step.
        settings["shortest"] = 0
    return {**settings, **grammar.settings}


def _make_segmenter_spec(
    model: Model, settings: dict[str, float], network: Network
) -> SegmenterSpec:
    is_audio = isinstance(model.source, FrontEnd)
    step_seconds = model.step_seconds if is_audio else VECTOR_STEP_SECONDS

    def count_steps(seconds: float) -> int:
        return min(max(round(seconds / step_seconds), 1), MAX_RUN_STEPS)

    min_run_steps = count_steps(settings["shortest"])
    # A keyword spotter gives no label during most of a word, which must not count as a pause.
    pause_steps = max(
        count_steps(settings["pause"] + (model.events.span if is_audio else 0)), min_run_steps + 1
    )
    cost_unit = model.events.sensitivity_step / model.source.step / COSTS_PER_SENSITIVITY_STEP
    return SegmenterSpec(
        class_count=len(model.classes),
        used_classes=tuple(sorted(network.sound_transitions)),
        initial_classes=tuple(sorted(network.find_initial_classes())),
        shift=round(math.log2(min(max(cost_unit, 1), 1 << 30))),
        min_run_steps=min_run_steps,
        pause_steps=pause_steps,
        max_run_steps=max(count_steps(settings["longest"]), pause_steps),
        initial_mean_steps=min(count_steps(INITIAL_MEAN_SECONDS), pause_steps),
        long_ratio=round(settings["long"] * RATIO_UNIT),
    )
