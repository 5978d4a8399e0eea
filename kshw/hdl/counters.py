"""Counter logic that maps to few LUTs."""

from fractions import Fraction

from amaranth.hdl import Cat, Module, Mux, Signal, Value


def create_rate_strobe(m: Module, rate: Fraction) -> Value:
    """A fractional divider: a strobe on the fraction `rate` of all cycles, evenly spaced."""
    phase = Signal(range(-rate.numerator, rate.denominator - rate.numerator))
    tick = phase[-1]
    m.d.sync += phase.eq(phase + Mux(tick, rate.denominator - rate.numerator, -rate.numerator))
    return tick


def increment_count(count: Value) -> Value:
    """`count + 1`, wrapping, in LUTs alone. Up to a few bits this is smaller than a carry chain."""
    return Cat(bit ^ count[:index].all() for index, bit in enumerate(count))


def increment_modulo(count: Value, modulus: int) -> Value:
    """`(count + 1) % modulus`, in LUTs alone."""
    return Mux(has_reached(count, modulus - 1), 0, increment_count(count))


def step_or_load(count: Value, step: int, enable: Value, value: Value) -> Value:
    """`count + step` if `enable`, and otherwise `value`, in one cell per bit. `step` is 1 or -1.

    The select is also the adder's second operand, which leaves each LUT an input for `value`.
    """
    is_loading = ~enable
    if step > 0:
        return Mux(
            is_loading, value, (Cat(1, count) + Cat(1, is_loading.replicate(len(count))))[1:]
        )
    return Mux(enable, count + enable.replicate(len(count)), value)


def has_reached(count: Value, limit: int) -> Value:
    """`count == limit` for a `count` that never exceeds `limit`. It tests only the set bits."""
    return Cat(bit for index, bit in enumerate(count) if limit >> index & 1).all()
