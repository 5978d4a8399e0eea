"""The network unit's configuration, and compiled networks."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from kshw.compiler.network.instructions import WORD_BITS
from kshw.spec.family import SPRAM_COUNT, SPRAM_WORDS, Family

LANE_COUNTS = (1, 2, 4)
MAX_ROWS = 1 << WORD_BITS
MAX_ACTIVATION_BYTES = 2 * SPRAM_WORDS
BLOCK_DEPTH = 1024
"""The granularity of both memories' depths."""


def count_row_words(lanes: int) -> int:
    """Return the 16-bit words in one row of the weight memory."""
    return max(lanes // 2, 1)


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


@dataclass(frozen=True)
class NetworkConfig:
    """The network unit's synthesis-time configuration. `weight_words` counts 16-bit words."""

    lanes: int
    weight_words: int
    activation_bytes: int

    @property
    def row_words(self) -> int:
        return count_row_words(self.lanes)

    @property
    def weight_spram_count(self) -> int:
        return round_up(self.weight_words, self.row_words * SPRAM_WORDS) // SPRAM_WORDS

    @property
    def spram_count(self) -> int:
        """The SPRAMs for the weights, and one for the activations."""
        return self.weight_spram_count + 1

    @property
    def max_spram_weight_bytes(self) -> int:
        return 2 * SPRAM_WORDS * ((SPRAM_COUNT - 1) // self.row_words * self.row_words)

    def with_spare_capacity(self, family: Family) -> NetworkConfig:
        """Return this configuration with all of the SPRAMs that it uses in part."""
        if not family.has_spram:
            return self
        return replace(
            self,
            weight_words=self.weight_spram_count * SPRAM_WORDS,
            activation_bytes=round_up(self.activation_bytes, SPRAM_WORDS),
        )


class NetworkProgram(NamedTuple):
    """The contents of the weight memory, with the smallest configuration that runs them.

    `cycles` is the time of one inference, without stalls in transfers, and `period` is the number
    of frames per inference.
    """

    words: tuple[int, ...]
    config: NetworkConfig
    cycles: int
    period: int
