import numpy as np
import pytest

from kshw.flow.simulation.bench import check_stream
from kshw.golden.frontend import apply_window
from kshw.graph.frontend.tables import make_hann_window
from kshw.hdl.frontend.window import Window
from tests.signals import generate_worst_case_frames

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("window_size", [None, 50])
def test_window_matches_golden_in_low_order_bits(window_size):
    frames = generate_worst_case_frames(64)
    windowed, _ = apply_window(frames.T.copy(), make_hann_window(64, window_size))
    check_stream(
        Window(64, window_size), np.repeat(frames, Window.PASS_COUNT, axis=0), windowed.T.ravel()
    )
