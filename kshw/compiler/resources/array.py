"""Resource and cycle estimates for the adaptive array."""

from kshw.spec.adaptive_array import COLUMN_BITS, STATE_BITS, TARGET_BITS, AdaptiveArrayConfig
from kshw.spec.family import PORTABLE, Family
from kshw.spec.resources import ResourceEstimate

CYCLES_PER_CELL = 2
CONTROL_CELLS, CELLS_PER_ADDRESS_BIT = 230, 22


def estimate_array_resources(
    config: AdaptiveArrayConfig, family: Family = PORTABLE
) -> ResourceEstimate:
    """`cycles` is for a step in which the array adapts, which takes two sweeps."""
    cells = CONTROL_CELLS + CELLS_PER_ADDRESS_BIT * config.cell_count.bit_length()
    memories = [
        (config.cell_count, TARGET_BITS),
        (config.cell_count, STATE_BITS),
        (config.column_count, COLUMN_BITS),
    ]
    block_ram_count = sum(family.count_block_rams(*shape) for shape in memories)
    sweep_cycles = CYCLES_PER_CELL * config.cell_count + len(config.rows) + config.group_count
    return ResourceEstimate(cells, 0, block_ram_count, 2 * sweep_cycles)
