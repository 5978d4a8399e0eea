"""Resource and cycle estimates for the front end."""

from kshw.graph.frontend import FrontEnd
from kshw.graph.frontend.fft import TWIDDLE_BITS, WORD_BITS, count_butterfly_passes
from kshw.graph.frontend.tables import SAMPLE_BITS, WINDOW_BITS
from kshw.spec.family import ICE40, ICE40_HX, PORTABLE, Family
from kshw.spec.resources import ResourceEstimate

CELLS_AT_256_POINTS = {ICE40: 571, ICE40_HX: 619}
PORTABLE_CELLS_AT_256_POINTS = 637
CELLS_PER_DOUBLING = 13

SERIAL_STEP_CYCLES = TWIDDLE_BITS + 1
FFT_DRAIN_STEPS = 8
"""Steps for the last results to leave the FFT's pipeline."""
HANDOVER_STEPS = 8
"""Upper bound on the latency of the stages around the FFT, in FFT steps."""
LOG_CYCLES_PER_BIN = 6
"""Cycles for which the logarithm stalls an FFT with a DSP. It never stalls a serial FFT."""


def estimate_frontend_resources(frontend: FrontEnd, family: Family = PORTABLE) -> ResourceEstimate:
    """`cycles` bounds the latency from a frame's last sample to its last bin, for any input."""
    size = frontend.fft_size
    cells = CELLS_AT_256_POINTS.get(family, PORTABLE_CELLS_AT_256_POINTS)
    cells += CELLS_PER_DOUBLING * (count_butterfly_passes(size) - count_butterfly_passes(256))

    frame_buffer, operands = (2 * size, SAMPLE_BITS), (size, WORD_BITS)
    tables = (size // 2, WINDOW_BITS), (size // 2, TWIDDLE_BITS)
    memories = frame_buffer, operands, operands, *tables
    block_ram_count = sum(family.count_block_rams(*shape) for shape in memories)

    # Per sample: two reads for the mean and the width, 17 multiplier cycles and one transfer.
    # The FFT loads during those transfers.
    window_cycles = size * (2 + SAMPLE_BITS + 2)
    fft_cycles = (_count_fft_steps(size) + HANDOVER_STEPS) * _get_step_cycles(family)
    log_cycles = frontend.size * LOG_CYCLES_PER_BIN if family.has_dsp else 0
    return ResourceEstimate(
        cells, int(family.has_dsp), block_ram_count, window_cycles + fft_cycles + log_cycles
    )


def count_fft_cycles(size: int, family: Family = PORTABLE) -> int:
    """The exact frame period of the FFT alone: load, transform, unload, and one cycle of reset."""
    return size + _count_fft_steps(size) * _get_step_cycles(family) + 1


def _count_fft_steps(size: int) -> int:
    """Each butterfly pass takes `size` steps, and the unload pass twice as many."""
    return size * (count_butterfly_passes(size) + 2) + FFT_DRAIN_STEPS


def _get_step_cycles(family: Family) -> int:
    return 1 if family.has_dsp else SERIAL_STEP_CYCLES
