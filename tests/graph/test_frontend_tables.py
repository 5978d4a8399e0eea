import numpy as np
import pytest

from kshw.graph.frontend import FFT_SIZES
from kshw.graph.frontend.tables import make_hann_window


@pytest.mark.parametrize("size", FFT_SIZES)
def test_window_is_symmetric_for_half_size_rom(size):
    assert np.array_equal(make_hann_window(size)[1:], make_hann_window(size)[:0:-1])
