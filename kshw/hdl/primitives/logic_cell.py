"""The two parts of an iCE40 logic cell: SB_LUT4 and SB_CARRY."""

from collections.abc import Callable, Sequence

from amaranth.hdl import Const, Instance, Value


def create_carry(a: Value, b: Value, carry_in: Value, carry_out: Value) -> Instance:
    return Instance("SB_CARRY", i_I0=a, i_I1=b, i_CI=carry_in, o_CO=carry_out)


def create_carry_lut(
    function: Callable[[int, int, int, int], int],
    select: Value,
    a: Value,
    not_b: Value,
    carry: Value,
    out: Value,
) -> Instance:
    """A LUT with the pin order that makes nextpnr put it into a carry chain."""
    # Yosys fuses a LUT and a carry that share inputs, and then reports a loop from `select` to the
    # carry. The double XOR hides that `a` is shared until ABC optimizes it away.
    xor_mask = select | carry
    return create_lut(function, (select, a ^ xor_mask ^ xor_mask, not_b, carry), out)


def create_lut(
    function: Callable[[int, int, int, int], int],
    inputs: Sequence[Value],
    out: Value,
    order: Sequence[int] = range(4),
) -> Instance:
    """`order` gives the pin for each of the function's inputs."""
    rows = (function(*(row >> pin & 1 for pin in order)) & 1 for row in range(16))
    pins = {f"i_I{pin}": value for pin, value in zip(order, inputs, strict=True)}
    table = Const(sum(bit << row for row, bit in enumerate(rows)), 16)
    return Instance("SB_LUT4", p_LUT_INIT=table, o_O=out, **pins)
