"""One max* step of a log-sum-exp."""

from amaranth.hdl import Module, Mux, Signal, Value

from kshw.graph.max_star_table import MaxStarTable
from kshw.hdl.max_star_lookup import MaxStarLookup


def add_log_sum_step(
    m: Module, total: Value, x: Value, table: MaxStarTable, enable: Value | None = None
) -> Value:
    """The next total of the recurrence in `kshw.graph.max_star`, after `table.latency` cycles.

    With `enable` it is pipelined and accepts new operands in every enabled cycle. Without, the
    operands must be stable and it adds no pipeline registers.
    """
    curve = table.curve
    m.submodules += (correction := MaxStarLookup(curve, table.index_bits))
    difference = (total >> curve.guard_bits) - x
    x_is_greater = difference[-1]
    m.d.comb += correction.index.eq(difference ^ x_is_greater.replicate(len(difference)))
    selected = Mux(x_is_greater == curve.is_max, x << curve.guard_bits, total)
    if enable is not None:
        m.d.comb += correction.en.eq(enable)
        for _ in range(table.latency):
            delayed = Signal(selected.shape(), reset_less=True)
            with m.If(enable):
                m.d.sync += delayed.eq(selected)
            selected = delayed
    return selected + correction.value if curve.is_max else selected - correction.value
