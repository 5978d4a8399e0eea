"""The front end's parameters and tables, shared by the golden model and the hardware."""

from kshw.graph.frontend.config import (
    FFT_SIZES,
    FLOOR_LOG2,
    SAMPLE_RATES,
    STEP,
    STEPS_PER_OCTAVE,
    FrontEnd,
)

__all__ = ["FFT_SIZES", "FLOOR_LOG2", "SAMPLE_RATES", "STEP", "STEPS_PER_OCTAVE", "FrontEnd"]
