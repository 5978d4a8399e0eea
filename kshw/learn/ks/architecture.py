"""The KS word network: evolved kernels, one or two hidden layers, and pooled class scores."""

from collections.abc import Sequence

from kshw.learn.feature_config import FeatureConfig
from kshw.learn.ks.kernels import (
    OUTPUTS_PER_KERNEL,
    SparseKernel,
    apply_kernels,
    create_kernel_layers,
)
from kshw.learn.neural.architecture import (
    ACTIVATION_SCALE,
    Architecture,
    declare_conv1d,
    declare_relu,
)
from kshw.learn.neural.normalization import Normalization
from kshw.learn.neural.word_task import FRAMES_PER_STEP, INITIAL_LOGIT
from kshw.tensor import Concatenate, Operation, TimeMaxPool

SHALLOW_NORMALIZATION, DEEP_NORMALIZATION = Normalization(), Normalization(window=32, low=60)
"""The longer window keeps noise from rising as a word fades, and `low` hides weak noise. But one
word then sets the level of the next, which only the deep network has the capacity to allow for."""
PEAK_STEPS = 4
WEIGHT_SCALES = {"conv2": 8, "conv3": 4, "scores": 6}
SHALLOW_WEIGHT_DECAY, DEEP_WEIGHT_DECAY = 0.06, 0.03
"""With the stronger decay, most weights of `conv3` would round to 0."""


def declare_network(
    config: FeatureConfig,
    classes: Sequence[str],
    kernels: Sequence[SparseKernel],
    widths: Sequence[int],
) -> Architecture:
    """`widths` has the channel count of each hidden layer: one if shallow, two if deep."""
    is_deep = len(widths) == 2
    normalization = DEEP_NORMALIZATION if is_deep else SHALLOW_NORMALIZATION
    # Without a second hidden layer, the first needs two taps to detect change.
    conv2_shape = widths[0], 1 if is_deep else 2, len(kernels) * OUTPUTS_PER_KERNEL
    layers: dict[str, Operation] = {
        "conv2": declare_conv1d("relu1", conv2_shape, weight_bits=2),
        "relu2": declare_relu("conv2", WEIGHT_SCALES["conv2"]),
        "pool2": TimeMaxPool("relu2", size=2, stride=2),
    }
    layers["peaks2"] = TimeMaxPool("pool2", PEAK_STEPS)
    if is_deep:
        layers["conv3"] = declare_conv1d("pool2", (widths[1], 4, widths[0]), weight_bits=2)
        layers["relu3"] = declare_relu("conv3", WEIGHT_SCALES["conv3"])
        # Pooling before concatenating saves a block RAM.
        layers["peaks3"] = TimeMaxPool("relu3", PEAK_STEPS)
        layers["peaks"] = Concatenate(["peaks2", "peaks3"])
    scores_shape = len(classes), 3, sum(widths)
    layers["scores"] = declare_conv1d(list(layers)[-1], scores_shape, weight_bits=3, dilation=3)
    return Architecture(
        config.frontend,
        classes,
        config.get_retrigger_events(FRAMES_PER_STEP),
        fixed_layers=normalization.create_layers(config.frontend) | create_kernel_layers(kernels),
        compute_inputs=lambda levels: apply_kernels(
            kernels, normalization.normalize_levels(levels)
        ),
        trained_layers=layers,
        weight_scales={name: scale for name, scale in WEIGHT_SCALES.items() if name in layers},
        logit_scale=ACTIVATION_SCALE * WEIGHT_SCALES["scores"],
        initial_logit=INITIAL_LOGIT,
        weight_decay=DEEP_WEIGHT_DECAY if is_deep else SHALLOW_WEIGHT_DECAY,
    )
