"""The iCE40 UltraPlus DSP, SB_MAC16, and a wide multiplier that is built from it."""

from collections.abc import Mapping

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Signal, Value, signed

LOW, HIGH = Const(0), Const(1)

DSP_BITS = 16
DSP_MULTIPLY_ADD_MODE = {
    "p_TOPADDSUB_LOWERINPUT": 2,
    "p_BOTADDSUB_LOWERINPUT": 2,
    "p_TOPADDSUB_UPPERINPUT": 1,
    "p_BOTADDSUB_UPPERINPUT": 1,
    "p_TOPADDSUB_CARRYSELECT": 2,
    "p_TOPOUTPUT_SELECT": 1,
    "p_BOTOUTPUT_SELECT": 1,
}
"""Both halves of the SB_MAC16 form one registered 32-bit adder of the product and {C, D}."""

IDLE_DSP_PORTS = (
    *("AHOLD", "BHOLD", "CHOLD", "DHOLD", "OHOLDTOP", "OHOLDBOT"),
    *("IRSTTOP", "IRSTBOT", "ORSTTOP", "ORSTBOT", "CI", "ACCUMCI", "SIGNEXTIN"),
)


def _create_dsp(
    a: Value,
    b: Value,
    addend: Value,
    result: Value,
    mode: Mapping[str, int],
    enable: Value = HIGH,
    subtract: Value = LOW,
    bypass: Value = LOW,
) -> Instance:
    """Return an SB_MAC16 with registered 16-bit factors `a` and `b`, and a 32-bit `result`.

    Both factors are always signed: IceStorm does not document whether mixed signs work on silicon.
    """
    return Instance(
        "SB_MAC16",
        *(("i", port, LOW) for port in IDLE_DSP_PORTS),
        **mode,
        p_A_SIGNED=1,
        p_B_SIGNED=1,
        p_A_REG=1,
        p_B_REG=1,
        i_CLK=ClockSignal(),
        i_CE=enable,
        i_A=a,
        i_B=b,
        i_C=addend[DSP_BITS:],
        i_D=addend[:DSP_BITS],
        i_ADDSUBTOP=subtract,
        i_ADDSUBBOT=subtract,
        i_OLOADTOP=bypass,
        i_OLOADBOT=bypass,
        o_O=result,
    )


def create_multiply_add_dsp(
    a: Value, b: Value, addend: Value, result: Value, enable: Value, subtract: Value, bypass: Value
) -> Instance:
    """`result = addend + a * b`, or minus with `subtract`, or `addend` alone with `bypass`.

    The latency is 3 enabled cycles from the signed 16-bit factors, and 1 from the 32-bit `addend`.
    """
    mode = {**DSP_MULTIPLY_ADD_MODE, "p_PIPELINE_16x16_MULT_REG2": 1}
    return _create_dsp(a, b, addend, result, mode, enable, subtract, bypass)


def multiply_on_ice40(m: Module, value: Value, weight: Value) -> Value:
    """Return `value * weight` with a latency of 2 cycles, using one DSP per 16 bits of `value`.

    Both operands are signed, and `weight` has at most 16 bits.
    """
    *lower_offsets, top_offset = range(0, len(value), DSP_BITS)
    slices = {offset: value[offset : offset + DSP_BITS] for offset in lower_offsets}
    slices[top_offset] = value[top_offset:].as_signed()
    return sum(_multiply_slice(m, bits, weight) << offset for offset, bits in slices.items())


def _multiply_slice(m: Module, value: Value, weight: Value) -> Value:
    """Multiply up to 16 signed bits, or exactly 16 unsigned bits, by a signed `weight`.

    Inverting the MSB of an unsigned `value` gives the signed `value - 2**15`. The DSP's adder then
    restores the missing `weight * 2**15`.
    """
    factor, multiplicand = Signal(signed(DSP_BITS)), Signal(signed(DSP_BITS))
    addend, product = Signal(signed(2 * DSP_BITS)), Signal(signed(2 * DSP_BITS))
    m.d.comb += multiplicand.eq(weight)
    if value.shape().signed:
        m.d.comb += factor.eq(value)
        mode = {"p_PIPELINE_16x16_MULT_REG2": 1, "p_TOPOUTPUT_SELECT": 3, "p_BOTOUTPUT_SELECT": 3}
    else:
        m.d.comb += [factor.eq(Cat(value[:-1], ~value[-1])), addend.eq(weight << DSP_BITS - 1)]
        mode = {**DSP_MULTIPLY_ADD_MODE, "p_C_REG": 1, "p_D_REG": 1}
    m.submodules += _create_dsp(factor, multiplicand, addend, product, mode)
    return product
