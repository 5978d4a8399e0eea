"""Resource estimates for the processor."""

from kshw.compiler.network.configuration import NetworkConfig
from kshw.compiler.network.instructions import WORD_BITS
from kshw.compiler.processor.banks import estimate_memory_resources, select_memory_depth
from kshw.compiler.processor.instructions import IMMEDIATE_BITS
from kshw.compiler.processor.program import ProcessorConfig
from kshw.graph.max_star_table import MaxStarTable
from kshw.spec.family import Family
from kshw.spec.resources import ResourceEstimate

MULTIPLIER_BITS = 16


def estimate_processor_resources(config: ProcessorConfig, family: Family) -> ResourceEstimate:
    """Cycles depend on the program, and are left at 0."""
    tables = [MaxStarTable(curve, config.accumulator_bits - 1) for curve in config.curves]
    memories = estimate_memory_resources(config.program_words, config.instruction_bits, family)
    if not config.uses_spram(family):
        memories += estimate_memory_resources(config.state_words, config.word_bits, family)
    if config.table:
        table_words = select_memory_depth(len(config.table), IMMEDIATE_BITS)
        memories += estimate_memory_resources(table_words, IMMEDIATE_BITS, family)
    # Fitted to nextpnr; benchmarks/estimates.py checks it on other models.
    bits = config.accumulator_bits
    cells = 37 + 4.5 * bits + 2 * (config.program_words - 1).bit_length() + 3.5 * config.guard_bits
    cells += config.has_dot * (35 + bits) + config.has_shift * (10 + 0.7 * bits)
    cells += config.has_stride * 18 + config.has_select * 4 + bool(config.table) * 16
    for table in tables:
        interpolation_bits = table.curve.stride_bits * table.decrement_bits
        cells += (
            20 + table.knot_bits + 2 * (interpolation_bits and interpolation_bits + table.knot_bits)
        )
    dsp = config.has_multiplier * -(-config.word_bits // MULTIPLIER_BITS)
    cells += config.has_multiplier * 110
    if dsp and not family.has_dsp:
        cells, dsp = cells + 23 * config.word_bits, 0
    if config.network:
        memories += estimate_network_resources(config.network, family)
    return memories + ResourceEstimate(round(cells), dsp, sum(table.block_ram for table in tables))


def estimate_network_resources(config: NetworkConfig, family: Family) -> ResourceEstimate:
    """The network unit, and its interface to the processor. SPRAM is not counted."""
    cells = 300 + 8 * config.lanes + 5 * (config.activation_bytes - 1).bit_length()
    dsp, row_words = config.lanes + 1, config.row_words
    if family.has_spram:
        return ResourceEstimate(cells + WORD_BITS * (config.weight_spram_count - row_words), dsp)
    block_ram = row_words * family.count_block_rams(config.weight_words // row_words, WORD_BITS)
    block_ram += family.count_block_rams(config.activation_bytes, 8)
    return ResourceEstimate(cells + 64 * dsp, dsp, block_ram)
