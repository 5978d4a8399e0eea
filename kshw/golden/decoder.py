"""The golden model of the on-chip Viterbi decoder, which `kshw.spec.decoder` specifies."""

from collections.abc import Iterator

from kshw.golden.results import Report, Steps
from kshw.golden.segmenter import Segmenter, Symbol
from kshw.spec.decoder import (
    CODE_BITS,
    COMMIT_COUNT,
    METRIC_BITS,
    SKIPPED,
    TRACEBACK_DEPTH,
    Automaton,
    get_state_id,
)

UNREACHABLE = 1 << METRIC_BITS
NORMALIZATION_STEP = UNREACHABLE // 2


class PhraseDecoder:
    """The segmenter and the Viterbi decoder, in their reset state."""

    def __init__(self, automaton: Automaton) -> None:
        self._arcs, self._start_address = automaton.arcs, automaton.start_address
        self._segmenter = Segmenter(automaton.segmenter_spec)
        self._reset_utterance()

    def push(self, steps: Steps) -> Steps:
        """`steps` with the reports that they cause."""
        reports: list[Report] = []
        first_step = self._segmenter.step
        for symbol in self._segmenter.push(steps):
            self._history.append((symbol.stop - symbol.start, self._update_metrics(symbol)))
            if not symbol.is_final and len(self._history) < TRACEBACK_DEPTH:
                continue
            step = self._segmenter.step - first_step
            reports += (Report(step, value) for value in self._trace_back(symbol.is_final))
            if symbol.is_final:
                self._reset_utterance()
            else:
                del self._history[:COMMIT_COUNT]
                self._is_continued = True
        return steps._replace(reports=tuple(reports))

    def _reset_utterance(self) -> None:
        self._metrics = [UNREACHABLE] * len(self._arcs)
        self._metrics[self._start_address] = self._metrics[-1] = 0
        self._is_continued = False
        self._history: list[tuple[int, list[bool]]] = []
        """For each buffered symbol: its length, and the decisions of `_update_metrics`."""

    def _update_metrics(self, symbol: Symbol) -> list[bool]:
        """Add, compare and select. Returns whether each arc was the best so far into its state."""
        metrics, decisions, best = self._metrics, [], UNREACHABLE
        normalization = metrics[-1] & NORMALIZATION_STEP
        for address, arc in enumerate(self._arcs):
            metric = metrics[arc.source]
            if arc.starts_sound and not symbol.is_candidate[arc.class_number]:
                metric = UNREACHABLE
            if metric < UNREACHABLE:
                metric += arc.weight ^ arc.long_weight_mask * symbol.is_long
                if arc.consumes:
                    metric += symbol.costs[arc.class_number] - normalization
            decisions.append(arc.is_first or metric < best)
            if decisions[-1]:
                best = min(metric, UNREACHABLE)
            metrics[address] = best
        return decisions

    def _trace_back(self, is_final: bool) -> Iterator[int]:
        address = self._start_address if is_final else len(self._arcs) - 1
        for index, (length, decisions) in reversed(list(enumerate(self._history))):
            while True:
                while not decisions[address]:
                    address -= 1
                arc = self._arcs[address]
                address = arc.source
                if arc.consumes:
                    break
            is_committed = is_final or index < COMMIT_COUNT
            yield (arc.code if is_committed else SKIPPED) | length << CODE_BITS
            if index % COMMIT_COUNT == 0 and (not is_final or (self._is_continued and index == 0)):
                yield get_state_id(address)
