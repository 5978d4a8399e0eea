"""Converts the reports of the on-chip decoder, which `kshw.spec.decoder` specifies, to phrases."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kshw.golden.results import Steps, convert_steps_to_seconds
from kshw.model import Model
from kshw.sequence.parses import Phrase, Word
from kshw.sequence.windows import MAX_CUT_INDEX, WINDOW_SYMBOLS, find_word_cut
from kshw.spec.decoder import CODE_BITS, COMMIT_COUNT, IN_WORD, SKIPPED, get_state_id

logger = logging.getLogger(__name__)


class _DecodedSymbol(NamedTuple):
    code: int
    start: int
    stop: int

    @property
    def starts_word(self) -> bool:
        return self.code > IN_WORD

    @property
    def starts_phrase(self) -> bool:
        return self.starts_word and self.code % 2 == 1


def decode_reports(model: Model, results: Iterable[Steps]) -> Iterator[Phrase]:
    """Yield each phrase of a chip with `model.automaton` as soon as it is complete."""
    assembler, step_count = _PhraseAssembler(model), 0
    for steps in results:
        for step, reports in groupby(steps.reports, attrgetter("step")):
            yield from assembler.push(step_count + step, [report.value for report in reports])
        step_count += len(steps.labels)


class _PhraseAssembler:
    """Joins consecutive tracebacks, and logs a warning where their paths do not meet."""

    def __init__(self, model: Model) -> None:
        assert model.automaton
        self._model, self._automaton = model, model.automaton
        self._start_id = self._expected_id = get_state_id(model.automaton.start_address)
        self._symbols: list[_DecodedSymbol] = []
        """Those since the start of the phrase that is in progress."""

    def push(self, step: int, values: Sequence[int]) -> Iterator[Phrase]:
        """Take the reports of one traceback, which came at `step`."""
        reports = [divmod(value, 1 << CODE_BITS) for value in reversed(values)]
        state_ids = [code for length, code in reports if not length]
        first_id, last_id, *_ = *state_ids, self._start_id, self._start_id
        is_final = len(state_ids) < 2
        time = (
            step
            + 1
            - self._automaton.segmenter_spec.min_run_steps
            - sum(length for length, _ in reports)
        )
        symbols = [_DecodedSymbol(code, time, time := time + n) for n, code in reports if n]

        if first_id != self._expected_id:
            self._handle_discontinuity(first_id, symbols[0].start)
        self._expected_id = last_id
        for symbol in symbols if is_final else symbols[:COMMIT_COUNT]:
            if len(self._symbols) == WINDOW_SYMBOLS:
                yield from self._split_phrase()
            if symbol.starts_phrase:
                yield from self._emit_phrase()
            if symbol.starts_phrase or self._symbols:
                self._symbols.append(symbol)
        if is_final or (last_id == self._start_id and len(self._symbols) <= MAX_CUT_INDEX):
            yield from self._emit_phrase()

    def _split_phrase(self) -> Iterator[Phrase]:
        """Split where the host's parser does, if the grammar allows a phrase boundary there."""
        cut = find_word_cut(i for i, symbol in enumerate(self._symbols) if symbol.starts_word)
        first = self._symbols[cut]._replace(code=self._symbols[cut].code | 1)
        can_start = first.starts_word and self._find_reachable_ids([first])
        if can_start and self._start_id in self._find_reachable_ids(self._symbols[:cut]):
            self._symbols[cut] = first
            yield from self._emit_phrase(cut)

    def _emit_phrase(self, symbol_count: int | None = None) -> Iterator[Phrase]:
        words: list[Word] = []
        for symbol in self._symbols[:symbol_count]:
            start, end = convert_steps_to_seconds(self._model, symbol.start, symbol.stop)
            if symbol.starts_word:
                words.append(Word(start, end, self._automaton.words[symbol.code // 2 - 1]))
            elif symbol.code != SKIPPED:
                words[-1] = words[-1]._replace(end=end)
        del self._symbols[:symbol_count]
        if words:
            yield Phrase(tuple(words))

    def _handle_discontinuity(self, state_id: int, step: int) -> None:
        """Keep the phrase in progress only if the grammar can continue it from `state_id`."""
        logger.warning(
            "kshw: warning: the chip's best path changed more than %d symbols after %.2f s; the "
            "phrases at that time may be missing or differ from those of --on golden",
            COMMIT_COUNT,
            convert_steps_to_seconds(self._model, step, step)[1],
        )
        if state_id not in self._find_reachable_ids(self._symbols):
            self._symbols.clear()

    def _find_reachable_ids(self, symbols: Sequence[_DecodedSymbol]) -> set[int]:
        """The IDs of the states to which the codes of `symbols` can lead from the start state."""
        arcs, states = self._automaton.arcs, {self._automaton.start_address}
        for symbol in symbols:
            previous, states, is_reachable = states, set(), False
            for address, arc in enumerate(arcs):
                is_reachable &= not arc.is_first
                if arc.consumes:
                    is_reachable |= arc.code == symbol.code and arc.source in previous
                else:
                    is_reachable |= arc.source in states
                if is_reachable and address < len(arcs) - 1 and arcs[address + 1].is_first:
                    states.add(address)
        return set(map(get_state_id, states))
