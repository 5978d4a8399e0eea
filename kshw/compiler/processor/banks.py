"""Mapping of the processor's memories to block RAM banks."""

from kshw.spec.family import ICE40_RAM_SHAPES, PORTABLE, Family
from kshw.spec.resources import ResourceEstimate

MIN_BANK_DEPTH, MAX_BANK_DEPTH = ICE40_RAM_SHAPES[0][0], ICE40_RAM_SHAPES[-1][0]


def split_into_banks(words: int) -> list[int]:
    """Return descending powers of two that add up to `words`. Each needs no address logic."""
    full_bank_count, remainder = divmod(words, MAX_BANK_DEPTH)
    return [MAX_BANK_DEPTH] * full_bank_count + [
        depth for depth, _ in ICE40_RAM_SHAPES[::-1] if remainder & depth
    ]


def estimate_memory_resources(words: int, bits: int, family: Family = PORTABLE) -> ResourceEstimate:
    """Each bank after the first takes a multiplexer, its select and a write enable."""
    banks = split_into_banks(words)
    block_ram_count = sum(family.count_block_rams(depth, bits) for depth in banks)
    return ResourceEstimate((len(banks) - 1) * (bits + 3), 0, block_ram_count)


def select_memory_depth(words: int, bits: int) -> int:
    """Return the cheapest depth that holds `words`."""
    min_depth = max(-(-words // MIN_BANK_DEPTH), 1) * MIN_BANK_DEPTH
    return min(
        range(min_depth, min_depth + MAX_BANK_DEPTH, MIN_BANK_DEPTH),
        key=lambda depth: estimate_memory_resources(depth, bits).cell_equivalent,
    )
