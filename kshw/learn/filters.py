"""An optional median filter and noise gate on a trained model's mel bands, for any method."""

import math
from dataclasses import replace

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.learn.budget import count_model_bytes
from kshw.learn.features import median_filter, mel_bands, mel_ranges, noise_gate
from kshw.learn.settings import Settings
from kshw.model import Argmax, Model
from kshw.tensor import FilterBank, PeakNormalize

GATE_HOLD_SECONDS = 0.1
"""The gate's hold time, which preserves the quiet end of a word."""
MARGIN_BYTES = 32


def with_filters(model: Model, settings: Settings) -> Model:
    """The model with the filters of `settings` applied to its list or layer `band`."""
    if not _has_filters(settings):
        return model
    source = model.source
    unfiltered = model.scope.values.get("band")
    if not isinstance(source, FrontEnd) or not isinstance(unfiltered, tuple):
        raise InputError(
            "--median and --gate filter the mel bands of audio, and this model has none; "
            "omit them, or use the vq or gd method on audio"
        )

    def apply_median(formula: str) -> str:
        return median_filter(formula, settings.median) if settings.median else formula

    define = {}
    bands = [apply_median(f"raw_band[{i}]") for i in range(len(unfiltered))]
    if settings.gate is not None:
        hold_frames = math.ceil(GATE_HOLD_SECONDS / source.hop_seconds)
        peak = apply_median(f"max(s[2:{source.size}])")
        define["gate_level"] = f"max(last({hold_frames}, {peak}))"
        # With a Hann window, a full-scale sine has a magnitude of a quarter of the FFT size.
        threshold = round(math.log(source.fft_size / 4 * 10 ** (settings.gate / 20)), 2)
        silence = round(source.value_range.low * source.step, 3)
        bands = [noise_gate(band, "gate_level", threshold, silence) for band in bands]
    return model.insert_formulas("band", "raw_band", {**define, "band": bands})


def reserve_filter_bytes(settings: Settings) -> Settings:
    """The settings with `max_bytes` reduced by the size of the filters."""
    if not settings.max_bytes or not _has_filters(settings):
        return settings
    frontend = FrontEnd(hop=80)
    formula_model = Model(frontend, Argmax({"any": "max(band)"}), {"band": mel_bands(frontend, 24)})
    layers = {
        "band": FilterBank("s", mel_ranges(frontend, 24)),
        "x": PeakNormalize("band", window=8, dynamic_range=256),
    }
    layered_model = Model(frontend, Argmax({"any": "max(x)"}), layers=layers)
    filter_bytes = max(
        count_model_bytes(with_filters(model, settings)) - count_model_bytes(model)
        for model in (formula_model, layered_model)
    )
    return replace(settings, max_bytes=max(settings.max_bytes - filter_bytes - MARGIN_BYTES, 1))


def _has_filters(settings: Settings) -> bool:
    return settings.median is not None or settings.gate is not None
