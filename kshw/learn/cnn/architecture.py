"""The streaming CNN: one convolution over time and bands, then five over time."""

from collections.abc import Sequence

import numpy as np

from kshw.learn.feature_config import FeatureConfig
from kshw.learn.neural.architecture import (
    ACTIVATION_SCALE,
    Architecture,
    declare_conv1d,
    declare_relu,
)
from kshw.learn.neural.clips import BAND_COUNT
from kshw.learn.neural.normalization import DYNAMIC_RANGE, Normalization
from kshw.learn.neural.word_task import FRAMES_PER_STEP, INITIAL_LOGIT
from kshw.tensor import BandMaxPool, Conv2d, MovingSum, Operation, TimeMaxPool

INPUT_MEAN = DYNAMIC_RANGE - 128
KERNEL_TAPS, KERNEL_BANDS, BAND_POOL_SIZE = 5, 3, 4
CHANNELS_PER_KERNEL = 2.3
KERNEL_SCALE, HIDDEN_SCALE, OUTPUT_SCALE = 4, 16, 8
HIDDEN_TAPS = 1, 3, 3, 3, 3
SMOOTHING_STEPS = 5
"""A score is the sum of the logits over this many steps."""


def declare_cnn(config: FeatureConfig, classes: Sequence[str], width: int) -> Architecture:
    """`width` is the channel count of every hidden layer."""
    kernel_count = round(width / CHANNELS_PER_KERNEL)
    kernels = np.zeros((kernel_count, 1, KERNEL_TAPS, KERNEL_BANDS), int)
    layers: dict[str, Operation] = {
        "conv1": Conv2d("x", kernels, np.zeros(kernel_count, int), max_magnitude=KERNEL_SCALE),
        "band_pool": BandMaxPool("conv1", BAND_POOL_SIZE, BAND_POOL_SIZE),
        "pool1": TimeMaxPool("band_pool", size=2, stride=2),
        "relu1": declare_relu("pool1", KERNEL_SCALE),
    }
    scales = {"conv1": KERNEL_SCALE}
    input_size = kernel_count * ((BAND_COUNT - KERNEL_BANDS + 1) // BAND_POOL_SIZE)
    for number, tap_count in enumerate(HIDDEN_TAPS, 2):
        name = f"conv{number}"
        layers[name] = declare_conv1d(list(layers)[-1], (width, tap_count, input_size), 3)
        layers[f"relu{number}"] = declare_relu(name, HIDDEN_SCALE)
        scales[name], input_size = HIDDEN_SCALE, width
        if number == 3:
            layers["pool3"] = TimeMaxPool("relu3", size=2, stride=2)
    output_shape = len(classes), 1, width
    layers["logits"] = declare_conv1d(list(layers)[-1], output_shape, 5, divisor=OUTPUT_SCALE)
    layers["scores"] = MovingSum("logits", SMOOTHING_STEPS)
    return Architecture(
        config.frontend,
        classes,
        config.get_retrigger_events(FRAMES_PER_STEP),
        fixed_layers=Normalization().create_layers(config.frontend),
        compute_inputs=Normalization().normalize_levels,
        trained_layers=layers,
        weight_scales=scales | {"logits": OUTPUT_SCALE},
        logit_scale=ACTIVATION_SCALE * SMOOTHING_STEPS,
        initial_logit=INITIAL_LOGIT,
        input_means={"conv1": INPUT_MEAN},
    )
