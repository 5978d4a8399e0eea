"""The compare-and-select element of min/max trees and sorting networks."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from kshw.hdl.primitives.logic_cell import create_carry, create_carry_lut, create_lut
from kshw.spec.family import Family


class Selection(NamedTuple):
    """A comparator output: the maximum if `greater`, and whether its register is inverted."""

    greater: bool
    inverted: bool


def compare_and_select(
    m: Module, a: Value, b: Value, selections: Sequence[Selection], family: Family
) -> list[Value]:
    """Combinational minimum or maximum of `a` and `b`, for each of `selections`.

    All outputs share one carry chain, which adds `a` to `~b`, so `b` should come from an inverted
    register. For w bits, each output costs w cells and the chain w + 1. On the iCE40 the first
    output is packed into the chain's cells, which saves w.
    """
    if family.has_ice40_cells and not isinstance(a, Const) and not isinstance(b, Const):
        return _compare_packed(m, a, b, selections)
    a_greater = a > b
    return [_select_operand(a_greater, a, b, selection) for selection in selections]


def _select_operand(a_greater: Value, a: Value, b: Value, selection: Selection) -> Value:
    return Mux(a_greater, a, b) if selection.greater else Mux(a_greater, b, a)


def _compare_packed(m: Module, a: Value, b: Value, selections: Sequence[Selection]) -> list[Value]:
    """`compare_and_select` for the iCE40: the first output's multiplexers share the carry cells."""
    first, *others = selections
    shape = Mux(0, a, b).shape()
    left, right, result = Signal(shape), Signal(shape), Signal(shape)
    a_greater = Signal()
    m.d.comb += [left.eq(a), right.eq(b)]
    not_right = ~right

    def select_bit(
        selection: Selection, is_a_greater: int, a_bit: int, not_b_bit: int, carry: int
    ) -> int:
        return (a_bit if is_a_greater == selection.greater else ~not_b_bit) ^ selection.inverted

    def compare_signs(_: int, a_msb: int, not_b_msb: int, carry: int) -> int:
        return carry ^ a_msb ^ ~not_b_msb if shape.signed else carry

    carry: Value = Const(0)
    for a_bit, not_b_bit, out in zip(left, not_right, result, strict=True):
        carry_out = Signal()
        m.submodules += create_carry(a_bit, not_b_bit, carry, carry_out)
        m.submodules += create_carry_lut(
            partial(select_bit, first), a_greater, a_bit, not_b_bit, carry, out
        )
        carry = carry_out
    signs = (left[-1], not_right[-1]) if shape.signed else (Const(0), Const(0))
    m.submodules += create_carry_lut(compare_signs, Const(0), *signs, carry, a_greater)
    results = [~result if first.inverted else result]
    for selection in others:
        # nextpnr identifies a chain's first LUT by pins I1 and I2, so these must differ here.
        lsb, word = Signal(), Signal(shape)
        pins = a_greater, left[0], not_right[0], Const(0)
        m.submodules += create_lut(partial(select_bit, selection), pins, lsb, order=(1, 0, 2, 3))
        upper_bits = _select_operand(a_greater, left, right, selection)[1:]
        m.d.comb += word.eq(Cat(lsb ^ selection.inverted, upper_bits))
        results.append(word)
    return results


def compare_serially(m: Module, a: Value, b: Value, last: Value) -> tuple[Value, Value]:
    """The next bit of the minimum and of the maximum of two MSB-first bit-serial words.

    `last` marks the LSB. Each output and each of the two state flags is one four-input LUT.
    """
    decided, a_greater = Signal(reset_less=True), Signal(reset_less=True)
    # Written without Mux, from which Yosys would infer slower enables and resets.
    m.d.sync += [
        decided.eq(~last & (decided | a ^ b)),
        a_greater.eq(decided & a_greater | ~decided & a),
    ]
    a_is_greater, b_is_greater = decided & a_greater, decided & ~a_greater
    minimum = (a | a_is_greater) & (b | b_is_greater)
    maximum = a & ~b_is_greater | b & ~a_is_greater
    return minimum, maximum
