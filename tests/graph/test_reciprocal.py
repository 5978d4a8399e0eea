import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kshw.graph.reciprocal import compute_reciprocal
from kshw.graph.value_range import ValueRange


@settings(max_examples=500)
@given(st.integers(1, 1100), st.integers(-(2**20), 2**20), st.integers(0, 2**16))
def test_reciprocal_is_exact_over_value_range(divisor, low, length):
    multiplier, addend, shift = compute_reciprocal(divisor, ValueRange(low, low + length))
    x = np.arange(low, low + length + 1)
    assert np.array_equal((x * multiplier + addend) >> shift, x // divisor)


def test_power_of_two_divisor_is_plain_shift():
    assert compute_reciprocal(8, ValueRange(-4096, 2560)) == (1, 0, 3)
