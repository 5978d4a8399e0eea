"""The front ends of well-known models by name, and users' own from TOML files."""

import math
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from kshw.errors import InputError
from kshw.importers.feature_spec import FeatureSpec
from kshw.model.file import read_model_text
from kshw.model.validation import INTEGER, NUMBER, STRING, Key, Schema
from kshw.tensor.operation import prefix_errors

_MICRO = FeatureSpec(window_size=480, hop=160, low_hz=125, high_hz=7500, compression="micro")

PRESETS = {
    "micro": _MICRO,
    "micro-speech": replace(_MICRO, hop=320),
    "mlperf-kws": FeatureSpec(
        window_size=480,
        hop=320,
        low_hz=20,
        high_hz=4000,
        spectrum="magnitude",
        coefficient_count=10,
        # The median on the validation set of Speech Commands; the standard deviation is 3.6 dB.
        peak_ratio=0.016,
    ),
    # (decibels of the power divided by the window size, plus 52) / 64
    "mlperf-streaming": FeatureSpec(
        fft_size=1024,
        hop=512,
        window="hamming",
        preemphasis=1 - 2**-5,
        epsilon=1e-27,
        gain=10 / math.log(10) / 64,
        bias=(52 - 10 * math.log10(1024)) / 64,
        low=0,
        high=1,
    ),
}

_KEY_TYPES = {
    "sample_rate": INTEGER,
    "fft_size": INTEGER,
    "window_size": INTEGER,
    "hop": INTEGER,
    "window": STRING,
    "preemphasis": NUMBER,
    "band_count": INTEGER,
    "low_hz": NUMBER,
    "high_hz": NUMBER,
    "spectrum": STRING,
    "compression": STRING,
    "epsilon": NUMBER,
    "coefficient_count": INTEGER,
    "dct": STRING,
    "peak_ratio": NUMBER,
    "gain": NUMBER,
    "bias": NUMBER,
    "low": NUMBER,
    "high": NUMBER,
    "preset": STRING,
}


def load_feature_spec(name: str) -> FeatureSpec:
    """Return the preset `name`, or read the TOML file at that path."""
    if name in PRESETS:
        return PRESETS[name]
    with prefix_errors(name):
        try:
            table = tomllib.loads(read_model_text(Path(name)))
        except FileNotFoundError:
            raise InputError(f"no such file, and no such preset ({', '.join(PRESETS)})") from None
        except OSError as error:
            raise InputError(str(error.strerror)) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a valid TOML file: {error}") from None
        keys = (Key(key, key, kind, is_required=False) for key, kind in _KEY_TYPES.items())
        return Schema(_create_spec, tuple(keys)).parse_table(table, "")


def _create_spec(preset: str | None = None, **values: Any) -> FeatureSpec:
    """`values` override those of `preset`."""
    if preset is not None and preset not in PRESETS:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}, got {preset!r:.40}")
    return replace(PRESETS[preset] if preset else FeatureSpec(), **values)
