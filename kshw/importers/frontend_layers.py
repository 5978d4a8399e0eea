"""The integer layers that approximate a `FeatureSpec` on kshw's log spectrum.

The processor's layers work on logarithms, at 64 LSB per octave of magnitude. The DCT and the peak
normalisation are int8 layers, which run once per inference on the network's whole input window.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kshw import tensor
from kshw.graph.frontend.tables import make_float_window
from kshw.importers import micro_features
from kshw.importers.feature_spec import FeatureSpec, FloatArray
from kshw.tensor.loops import IMMEDIATE_RANGE
from kshw.tensor.ops.log_filter_bank import BAND_STEPS_PER_OCTAVE, OFFSET_RANGE
from kshw.tensor.ops.log_moving_average import STATE_STEPS_PER_OCTAVE
from kshw.tensor.quantized import INT8, quantize_multiplier

type Layers = dict[str, tensor.Operation]

FRAME_FEATURES = "frontend_features"
"""The layer with the int8 values of one frame."""
MAX_TABLE_LENGTH = 512
NOISE_OCTAVES = (-1, 19)
SNR_OCTAVES = (-3, 9)
SIGNAL_ROUNDING_OCTAVES = 4
"""Above 2**4, rounding the noise-reduced signal down to an integer is ignored."""

_BANDS, _WINDOW = "frontend_bands", "frontend_window"


def build_feature_layers(
    spec: FeatureSpec, scale: float, zero_point: int, frame_count: int, stride: int
) -> Layers:
    """Return layers on the spectrum of `spec.frontend`, in dependency order.

    The last one holds the int8 values `feature / scale + zero_point` of the latest `frame_count`
    frames, in the shape `(frame_count, 1, spec.feature_count)`, once every `stride` frames.
    """

    def quantize_features(values: FloatArray) -> FloatArray:
        return np.rint(spec.scale_features(values) / scale + zero_point).clip(*INT8)

    def compute_log_energies(magnitudes: FloatArray) -> FloatArray:
        return np.log(magnitudes**spec.exponent + spec.epsilon)

    filter_bank = _build_filter_bank(spec)
    band_range = filter_bank.infer_range([spec.frontend.value_range])
    octaves = (band_range.low / BAND_STEPS_PER_OCTAVE, band_range.high / BAND_STEPS_PER_OCTAVE)
    layers: Layers = {_BANDS: filter_bank}
    if spec.coefficient_count or spec.peak_ratio:
        low, high = compute_log_energies(np.exp2(octaves))
        step = (high - low) / (INT8.high - INT8.low)
        layers[FRAME_FEATURES] = _tabulate_function(
            _BANDS, lambda x: (compute_log_energies(x) - low) / step + INT8.low, octaves
        )
        layers |= _build_band_window(spec, frame_count, stride)
        layers["frontend_projection"] = _build_projection(
            spec, list(layers)[-1], (step, low - INT8.low * step), (scale, zero_point)
        )
        return layers
    if spec.compression == "micro":
        layers |= _build_snr_layers(spec.band_count)
        features = _tabulate_function(
            list(layers)[-1],
            lambda snr: quantize_features(micro_features.compress_snr(snr)),
            SNR_OCTAVES,
            shift=1,
        )
    else:
        features = _tabulate_function(
            _BANDS, lambda x: quantize_features(compute_log_energies(x)), octaves
        )
    window = tensor.Window(FRAME_FEATURES, frame_count, stride, int(features.values[0]))
    return layers | {FRAME_FEATURES: features, _WINDOW: window}


def _build_filter_bank(spec: FeatureSpec) -> tensor.LogFilterBank:
    """The weights include the pre-emphasis, and the energy ratio of the two windows."""
    phases = np.exp(-2j * np.pi * np.fft.rfftfreq(spec.fft_size))
    hann_window = make_float_window(spec.fft_size, spec.window_size)
    gains = np.abs(1 - spec.preemphasis * phases)
    gains *= np.linalg.norm(spec.compute_window()) / np.linalg.norm(hann_window)
    ranges, offsets = [], []
    for weights in spec.compute_mel_weights():
        bins = np.flatnonzero(weights)
        ranges.append((int(bins[0]), int(bins[-1]) + 1))
        offsets.append(_encode_log(weights[bins] ** (1 / spec.exponent) * gains[bins]))
    all_offsets = np.rint(np.concatenate(offsets)).clip(*OFFSET_RANGE).astype(np.int64)
    return tensor.LogFilterBank("s", ranges, all_offsets, spec.exponent)


def _build_snr_layers(band_count: int) -> Layers:
    """TFLite Micro's noise reduction and gain control. Products of magnitudes become sums."""
    signal_scale = micro_features.SIGNAL_SCALE
    scale_octaves = math.log2(signal_scale)
    smoothing = micro_features.get_smoothing_factors(band_count)
    noise = tensor.LogMovingAverage(
        _BANDS,
        gains=np.rint(_encode_log(smoothing)).astype(np.int64),
        decays=np.rint(np.log2(1 - smoothing) * STATE_STEPS_PER_OCTAVE).astype(np.int64),
    )
    remainder = _tabulate_function(
        "frontend_noise",
        lambda ratio: _encode_log(np.maximum(1 - ratio, micro_features.MIN_SIGNAL_FRACTION)),
        (-6, 0),
    )
    rounding = _tabulate_function(
        "frontend_clean",
        lambda x: _encode_log(np.floor(x * signal_scale).clip(2**-8) / (x * signal_scale)),
        (-scale_octaves - 0.1, -scale_octaves + SIGNAL_ROUNDING_OCTAVES + 0.02),
        shift=1,
    )
    rounding = replace(rounding, values=np.append(rounding.values, 0))
    gain = _tabulate_function(
        "frontend_noise",
        lambda x: _encode_log(micro_features.compute_gain(x * signal_scale) * signal_scale),
        (NOISE_OCTAVES[0] - scale_octaves, NOISE_OCTAVES[1] - scale_octaves),
    )
    return {
        "frontend_noise": noise,
        "frontend_clean": replace(remainder, subtrahend=_BANDS, addend=_BANDS),
        "frontend_rounded": replace(rounding, addend="frontend_clean"),
        "frontend_snr": replace(gain, addend="frontend_rounded"),
    }


def _build_band_window(spec: FeatureSpec, frame_count: int, stride: int) -> Layers:
    """The window of bands. With `peak_ratio`, its maximum follows the bands of every frame."""
    if not spec.peak_ratio:
        return {_WINDOW: tensor.Window(FRAME_FEATURES, frame_count, stride)}
    band_count = spec.band_count
    return {
        "frontend_level": tensor.FilterBank(FRAME_FEATURES, [(0, band_count)]),
        "frontend_peak": tensor.TimeMaxPool("frontend_level", frame_count),
        "frontend_frame": tensor.Concatenate([FRAME_FEATURES, "frontend_peak"]),
        _WINDOW: tensor.Window("frontend_frame", frame_count, stride),
        "frontend_window_bands": tensor.Crop(_WINDOW, (0, 0, 0), (frame_count, 1, band_count)),
        "frontend_window_peak": tensor.Crop(
            _WINDOW, (frame_count - 1, 0, band_count), (frame_count, 1, band_count + 1)
        ),
        "frontend_repeated_peak": tensor.Concatenate(["frontend_window_peak"] * frame_count),
        "frontend_bands_and_peak": tensor.Concatenate(
            ["frontend_window_bands", "frontend_repeated_peak"], axis=2
        ),
    }


def _build_projection(
    spec: FeatureSpec,
    source: str,
    input_encoding: tuple[float, float],
    output_quantization: tuple[float, int],
) -> tensor.QuantizedConv:
    """A 1x1 convolution. With `step, origin = input_encoding`, `x` means `x * step + origin`."""
    (step, origin), (scale, zero_point) = input_encoding, output_quantization
    matrix = spec.gain * spec.compute_projection()
    row_sums, row_maxima = matrix.sum(axis=1), np.abs(matrix).max(axis=1)
    max_weights = np.full(len(matrix), INT8.high)
    if spec.peak_ratio:
        # The peak's weight is minus the sum of its row, so that the level cancels exactly.
        origin = -spec.exponent * math.log(spec.peak_ratio)
        max_weights //= np.maximum(np.rint(np.abs(row_sums) / row_maxima), 1).astype(np.int64)
    weight_scales = row_maxima / max_weights
    weights = np.rint(matrix / weight_scales[:, None]).astype(np.int64)
    if spec.peak_ratio:
        weights = np.column_stack([weights, -weights.sum(axis=1)])
    bias = np.rint((row_sums * origin + spec.bias) / (weight_scales * step)).astype(np.int64)
    multiplier, shift = quantize_multiplier(weight_scales * step / scale)
    low, high = np.rint(np.array([spec.low, spec.high]) / scale + zero_point).clip(*INT8)
    return tensor.QuantizedConv(
        source,
        weights[:, None, None],
        bias,
        multiplier=multiplier,
        shift=shift,
        output_zero_point=zero_point,
        low=int(low),
        high=int(high),
    )


def _encode_log(magnitudes: FloatArray) -> FloatArray:
    return np.log2(np.maximum(magnitudes, np.finfo(float).tiny)) * BAND_STEPS_PER_OCTAVE


def _tabulate_function(
    source: str,
    function: Callable[[FloatArray], FloatArray],
    octaves: tuple[float, float],
    shift: int = 0,
) -> tensor.PiecewiseConstant:
    """Sample a `function` of magnitudes from `2**octaves[0]` to `2**octaves[1]`.

    Constant ends are trimmed, and `shift` rises until the table has at most `MAX_TABLE_LENGTH`.
    """
    low, high = (round(bound * BAND_STEPS_PER_OCTAVE) for bound in octaves)
    starts = np.arange(max(low, -IMMEDIATE_RANGE.high), high + 1, 1 << shift)
    centres = starts + ((1 << shift) - 1) / 2
    values = np.rint(function(np.exp2(centres / BAND_STEPS_PER_OCTAVE))).astype(np.int64)
    changes = np.flatnonzero(np.diff(values))
    first, last = (changes[0], changes[-1] + 1) if len(changes) else (0, 0)
    if last - first >= MAX_TABLE_LENGTH:
        return _tabulate_function(source, function, octaves, shift + 1)
    return tensor.PiecewiseConstant(source, values[first : last + 1], int(starts[first]), shift)
