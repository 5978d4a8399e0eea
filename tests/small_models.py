"""Models that share a small front end, for tests that build or simulate a whole chip."""

import numpy as np

from kshw.graph.frontend import FrontEnd
from kshw.model import Argmax, Binary, Events, Model

FRONTEND = FrontEnd(sample_rate=16_000, fft_size=64, hop=64)
LOW, HIGH = "max(s[2:8])", "max(s[16:24])"

PITCH = Model(FRONTEND, Binary("B", f"{HIGH} - {LOW}", ["low", "high"], threshold=0.25))
CHANGE = Model(
    FRONTEND,
    Argmax(
        {
            "rise": f"dot([3, -2], {HIGH}, delay(2, {HIGH})) - {LOW}",
            "fall": f"{LOW} - delay(1, {LOW})",
            "<b>flat</b>": "(s[4] - s[20]) / 2",
        }
    ),
    events=Events(hold=0.012),
)


def generate_two_tones(frame_count):
    """Return int16 samples of alternating low and high tones, four frames each, plus noise."""
    time = np.arange(frame_count * FRONTEND.hop)
    bin_index = np.where(time // (4 * FRONTEND.hop) % 2, 20, 4)
    noise = np.random.default_rng(0).normal(0, 300, len(time))
    tone = 9000 * np.sin(2 * np.pi * bin_index * time / FRONTEND.fft_size)
    return (tone + noise).astype(np.int16)
