"""The frame classifier: convolutions over time that give each class's log odds against a gap."""

from collections.abc import Sequence

from kshw.graph.frontend import STEP, FrontEnd
from kshw.learn.neural.architecture import (
    ACTIVATION_SCALE,
    Architecture,
    declare_conv1d,
    declare_relu,
)
from kshw.learn.neural.clips import BAND_COUNT
from kshw.learn.neural.normalization import Normalization
from kshw.model import Events
from kshw.tensor import Operation

FRAMES_PER_STEP = 2
LOOKAHEAD_STEPS = 5
"""A frame is classified this many steps late, so that the network sees what follows it."""
HIDDEN_TAPS = 4, 4, 5, 5
HIDDEN_SCALE, OUTPUT_SCALE = 16, 8


def declare_labeller(frontend: FrontEnd, classes: Sequence[str], width: int) -> Architecture:
    """`width` is the channel count of every hidden layer."""
    layers: dict[str, Operation] = {}
    scales, input_name, input_size, stride = {}, "x", BAND_COUNT, FRAMES_PER_STEP
    for number, tap_count in enumerate(HIDDEN_TAPS, 1):
        name, shape = f"conv{number}", (width, tap_count, input_size)
        layers[name] = declare_conv1d(input_name, shape, 4, stride=stride, divisor=HIDDEN_SCALE)
        scales[name], input_name, input_size, stride = HIDDEN_SCALE, f"relu{number}", width, 1
        layers[input_name] = declare_relu(name)
    layers["scores"] = declare_conv1d(input_name, (len(classes), 1, width), weight_bits=5)
    logit_scale = ACTIVATION_SCALE * OUTPUT_SCALE
    # A step's time is the middle of its frames, but its training label is that of the last one.
    delay = (LOOKAHEAD_STEPS * FRAMES_PER_STEP - (FRAMES_PER_STEP - 1) / 2) * frontend.hop_seconds
    return Architecture(
        frontend,
        classes,
        Events(delay=round(delay, 4), sensitivity_step=round(logit_scale * STEP, 2)),
        fixed_layers=Normalization().create_layers(frontend),
        compute_inputs=Normalization().normalize_levels,
        trained_layers=layers,
        weight_scales=scales | {"scores": OUTPUT_SCALE},
        logit_scale=logit_scale,
    )
