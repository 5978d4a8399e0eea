import pytest

from kshw.errors import InputError
from kshw.graph.frontend import FFT_SIZES, FrontEnd


@pytest.mark.parametrize(
    "setting", [{"sample_rate": 96_000}, {"fft_size": 500}, {"hop": 0}, {"hop": 513}]
)
def test_out_of_range_error_names_parameter(setting):
    with pytest.raises(InputError, match=f"^{next(iter(setting))} must be"):
        FrontEnd(**setting)


@pytest.mark.parametrize("size", FFT_SIZES)
def test_bin_width_is_ten_bits(size):
    assert FrontEnd(16_000, size, size).value_range.bits == 10
