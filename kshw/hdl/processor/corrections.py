"""The processor's log-sum-exp tables."""

from amaranth.hdl import Array, Const, Module, Value

from kshw.compiler.processor.program import ProcessorConfig
from kshw.hdl.max_star_lookup import MaxStarLookup


def build_correction_lookup(
    m: Module, config: ProcessorConfig, mode: Value, difference: Value
) -> tuple[Value, Value, Value]:
    """For the curve `mode`, return the correction, whether it is a max, and the final count."""
    index = difference[:-1] ^ difference[-1].replicate(len(difference) - 1)
    rows = []
    for curve_index, curve in enumerate(config.curves):
        m.submodules[f"curve{curve_index}"] = table = MaxStarLookup(curve, len(index))
        m.d.comb += table.index.eq(index)
        aligned = table.value << config.guard_bits - curve.guard_bits
        rows.append((aligned, Const(curve.is_max), Const(1 + table.latency)))
    if len(rows) <= 1:
        return rows[0] if rows else (Const(0), Const(0), Const(0))
    selector = mode[: (len(rows) - 1).bit_length()]
    correction, is_max, final_count = (
        Value.cast(Array(column)[selector]) for column in zip(*rows, strict=True)
    )
    return correction, is_max, final_count
