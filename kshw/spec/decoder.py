"""The on-chip Viterbi decoder's weighted automaton, shared by the golden model and the hardware.

A traceback sends one report for each buffered symbol, the latest first: the code of the arc that
consumed it on the best path, and above that its length in steps.

An utterance of more than `TRACEBACK_DEPTH` symbols is decoded in a sliding window, with the path
metrics carried over. When the buffer is full, a traceback from the best state commits the oldest
`COMMIT_COUNT` symbols, and reports the others as `SKIPPED`; the next traceback reports them again.
Reports of length 0 then give the state ID at each end of the committed part, so that the receiver
can check that consecutive tracebacks join.
"""

from dataclasses import dataclass
from typing import NamedTuple

from kshw.spec.segmenter import SegmenterSpec

MAX_ARCS = 512
"""Excluding the arcs into the best-path state."""
MAX_WORDS = 127
TRACEBACK_DEPTH = 128
COMMIT_COUNT = TRACEBACK_DEPTH // 2
METRIC_BITS = 15
"""Once the best path metric has its top bit set, that bit is cleared in all metrics. A path whose
metric overflows is pruned, so the beam is at least 2**14 wide, the cost of 260 skipped sounds."""

CODE_BITS = 8
REPORT_BITS = 21
SKIPPED, IN_WORD = 0, 1
"""Any other code starts a word: twice its number (from 1), plus 1 if it starts a phrase."""


class Arc(NamedTuple):
    """A transition. The arcs into a state are consecutive, and its address is that of the last."""

    source: int
    is_first: bool = False
    """It is the first arc into its state."""
    consumes: bool = False
    """It consumes the symbol as `class_number`. Otherwise it is an epsilon arc."""
    class_number: int = 0
    starts_sound: bool = False
    """It requires `class_number` to be a candidate for the symbol."""
    weight: int = 0
    long_weight_mask: int = 0
    """XORed into `weight` if the symbol is long."""
    code: int = SKIPPED


def get_state_id(address: int) -> int:
    """A reachable state has two arcs or more, so this is unique, and fits in `CODE_BITS`."""
    return address >> 1


@dataclass(frozen=True)
class Automaton:
    """A weighted finite-state acceptor over the symbols of the segmenter `segmenter_spec`.

    The source of a consuming arc is its own state or a later one, and that of an epsilon arc an
    earlier one, so one sweep over `arcs` updates all path metrics in place. The last state tracks
    the best path: it has an epsilon arc from each gap state, and the last is from the start state.
    """

    segmenter_spec: SegmenterSpec
    arcs: tuple[Arc, ...]
    words: tuple[str, ...]

    @property
    def start_address(self) -> int:
        """The state between phrases, at which every utterance starts and ends."""
        return self.arcs[-1].source

    @property
    def field_bits(self) -> dict[str, int]:
        columns = zip(Arc._fields, zip(*self.arcs, strict=True), strict=True)
        return {name: int(max(column)).bit_length() for name, column in columns}

    @property
    def decision_pair_count(self) -> int:
        """The depth of the survivor memory: a bit for each arc and symbol, in words of 2 bits."""
        return -(-len(self.arcs) // 2) * TRACEBACK_DEPTH
