"""The declaration of a network, and the search for the widest one within a budget."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kshw.compiler.processor.estimate import estimate_program
from kshw.graph.frontend import FrontEnd
from kshw.learn.budget import check_budget, check_size, find_max_size
from kshw.learn.neural.clips import Levels
from kshw.learn.settings import Settings
from kshw.model import Argmax, Events, Model
from kshw.tensor import Conv1d, Conv2d, Operation, Requantize
from kshw.tensor.arithmetic import get_signed_range

ACTIVATION_SCALE = 32
"""The LSB in an activation of 1."""
MAX_ACTIVATION = 255
"""In LSB. Saturating here keeps the next layer's sums within a 16-bit word."""


@dataclass(frozen=True, eq=False)
class Architecture:
    """A model before training. The last layer gives one score for each class."""

    frontend: FrontEnd
    classes: Sequence[str]
    events: Events
    fixed_layers: Mapping[str, Operation]
    compute_inputs: Callable[[Levels], Levels]
    """Maps band levels, of shape (frames, bands), to the last fixed layer, with time last."""
    trained_layers: Mapping[str, Operation]
    """Their weights and biases only give the shapes."""
    weight_scales: Mapping[str, int]
    """For each layer with weights, the integer that stands for a weight of 1."""
    logit_scale: int
    """The LSB of a score in one unit of log odds."""
    initial_logit: float = 0.0
    weight_decay: float = 0.06
    input_means: Mapping[str, int] = field(default_factory=dict)
    """Subtracted from these layers' inputs in training, and folded into their biases."""

    @property
    def layers(self) -> Mapping[str, Operation]:
        return {**self.fixed_layers, **self.trained_layers}

    def create_model(self, parameters: Mapping[str, Sequence[NDArray[np.int64]]]) -> Model:
        """`parameters` has the integer weights and bias of each layer in `weight_scales`."""
        layers = dict(self.layers)
        for name, (weights, bias) in parameters.items():
            layer = self.get_convolution(name)
            layers[name] = replace(
                layer, weights=np.reshape(weights, layer.weights.shape), bias=bias
            )
        output = next(reversed(layers))
        scores = {label: f"{output}[{index}]" for index, label in enumerate(self.classes)}
        return Model(self.frontend, Argmax(scores), events=self.events, layers=layers)

    def get_convolution(self, name: str) -> Conv1d | Conv2d:
        layer = self.trained_layers[name]
        assert isinstance(layer, Conv1d | Conv2d)
        return layer

    def get_weight_range(self, name: str) -> tuple[int, int]:
        if isinstance(layer := self.get_convolution(name), Conv2d):
            return -layer.max_magnitude, layer.max_magnitude
        return get_signed_range(layer.weight_bits)

    def estimate_bytes(self) -> int:
        """The size of the program, which does not depend on the trained values."""
        return estimate_program(self.frontend, self.layers).model_bytes

    def find_budget_error(self, settings: Settings) -> str | None:
        """The reason why the model will exceed `settings.max_bytes` or `settings.board`, if any."""
        if settings.max_bytes and (reason := check_size(self.estimate_bytes(), settings.max_bytes)):
            return reason
        if not (settings.board or settings.grammar):
            return None
        # Word widths follow the weights. Uniform weights give wider sums than trained ones.
        rng, parameters = np.random.default_rng(0), {}
        for name in self.weight_scales:
            layer, bounds = self.get_convolution(name), self.get_weight_range(name)
            parameters[name] = rng.integers(*bounds, layer.weights.shape, endpoint=True), layer.bias
        return check_budget(self.create_model(parameters), settings)


def declare_conv1d(
    input_name: str, shape: tuple[int, int, int], weight_bits: int, **attributes: int
) -> Conv1d:
    """A convolution over time with zero weights of `shape`: (outputs, taps, inputs)."""
    return Conv1d(
        input_name, np.zeros(shape, int), np.zeros(shape[0], int), weight_bits, **attributes
    )


def declare_relu(input_name: str, divisor: int = 1) -> Requantize:
    return Requantize(input_name, divisor, low=0, high=MAX_ACTIVATION)


def find_max_width(
    widths: range, declare: Callable[[int], Architecture], settings: Settings
) -> int | None:
    """The largest of the ascending `widths` whose architecture is within the budget, if any."""
    return find_max_size(widths, lambda width: declare(width).find_budget_error(settings))
