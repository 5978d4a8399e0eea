"""Resource and cycle estimates for the phrase decoder, with its segmenter."""

from itertools import pairwise

from kshw.spec.decoder import METRIC_BITS, TRACEBACK_DEPTH, Automaton
from kshw.spec.family import PORTABLE, Family
from kshw.spec.resources import ResourceEstimate

CYCLES_PER_ARC = 4
CELL_ESTIMATE = 350
SMALL_MEMORY_COUNT = 3
"""The segmenter's margins and costs, and the symbol lengths, take one block RAM each."""


def estimate_decoder_resources(
    automaton: Automaton, cycles_per_report: int, family: Family = PORTABLE
) -> ResourceEstimate:
    """`cycles` is for a step with the longest traceback."""
    arc_count = len(automaton.arcs)
    memories = [
        (arc_count, METRIC_BITS + 1),
        (automaton.decision_pair_count, 2),
        (arc_count, sum(automaton.field_bits.values())),
    ]
    ram_count = SMALL_MEMORY_COUNT + sum(family.count_block_rams(*shape) for shape in memories)
    # For each symbol, a traceback searches at most the start state, a gap and a sound.
    first_arcs = [address for address, arc in enumerate(automaton.arcs) if arc.is_first]
    in_degrees = sorted(stop - start for start, stop in pairwise([*first_arcs, arc_count]))
    traceback_cycles = (TRACEBACK_DEPTH + 2) * (2 * sum(in_degrees[-3:]) + cycles_per_report)
    cycles = count_sweep_cycles(automaton) + traceback_cycles + arc_count
    return ResourceEstimate(CELL_ESTIMATE, block_ram=ram_count, cycles=cycles)


def count_sweep_cycles(automaton: Automaton) -> int:
    """The cycles of a step that emits a symbol."""
    return CYCLES_PER_ARC * (len(automaton.arcs) + automaton.segmenter_spec.class_count + 3)
