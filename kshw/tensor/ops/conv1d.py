"""Causal convolution over time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from kshw.algebra.expr import Expr
from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import (
    check_bias,
    check_divisor,
    check_groups,
    divide_rounded,
    expand_sum,
    get_signed_range,
    infer_sum_range,
)
from kshw.tensor.loops import (
    IMMEDIATE_RANGE,
    Action,
    Addresses,
    LoopEmitter,
)
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    Shape,
    UnaryOperation,
    check_array,
    check_integer,
)

MAX_WEIGHT_BITS = 16
MAX_BIAS_BITS = 24
DOT_OVERHEAD_WORDS = 2
COPY_LOOP_WORDS = 4


@dataclass(frozen=True, eq=False)
class Conv1d(UnaryOperation):
    """`round((weights . window + bias) / divisor)`, once every `stride` updates of the input.

    The input is flattened to channels. `weights` has shape `(outputs, taps, channels / groups)`,
    and tap `k` reads the input of `k * dilation` updates ago. `divisor` is a power of two; it costs
    one instruction per output and keeps wide sums out of the state memory. The program size
    depends on `weight_bits` and `bias_bits`, not on the values.
    """

    kind: ClassVar = "conv1d"
    weight_axes: ClassVar[tuple[str, ...]] = ("outputs", "taps", "channels")

    weights: IntArray
    bias: IntArray
    weight_bits: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    divisor: int = 1
    bias_bits: int = IMMEDIATE_RANGE.bits

    def __post_init__(self) -> None:
        for name in ("stride", "dilation", "groups"):
            check_integer(self, name)
        check_integer(self, "weight_bits", 2, MAX_WEIGHT_BITS)
        check_integer(self, "bias_bits", IMMEDIATE_RANGE.bits, MAX_BIAS_BITS)
        check_divisor(self, self.divisor)
        check_array(self, "weights", self.weight_axes, get_signed_range(self.weight_bits))
        low, high = get_signed_range(self.bias_bits)
        check_bias(self, self.bias, self.weights, ValueRange(low, high - self.divisor // 2))

    @property
    def kernels(self) -> IntArray:
        """The weights, in the shape `(outputs, taps, channels / groups)`."""
        return self.weights.reshape(len(self.weights), -1, self.weights.shape[-1])

    @property
    def delays(self) -> range:
        return range(0, self.kernels.shape[1] * self.dilation, self.dilation)

    @property
    def time_stride(self) -> int:
        return self.stride

    @property
    def fan_in(self) -> int:
        return self.weights[0].size

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        check_groups(self.groups, self.weights.shape[-1], math.prod(shapes[0]), len(self.weights))
        return (len(self.weights),)

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return ValueRange(
            *(value // self.divisor for value in self.infer_accumulator_range(ranges))
        )

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return infer_sum_range(self.weights, self.bias + self.divisor // 2, ranges[0])

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        step_count, tap_count = windows[0].shape[:2]
        grouped = windows[0].reshape(step_count, tap_count, self.groups, -1)
        kernels = self.kernels.reshape(self.groups, -1, *self.kernels.shape[1:])
        sums = np.einsum("ntgc,gotc->ngo", grouped, kernels).reshape(step_count, -1)
        return divide_rounded(sums + self.bias, self.divisor)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        for kernel, patch, bias in self._iterate_outputs(windows[0]):
            total = expand_sum(kernel, patch, bias, scale)
            yield total / self.divisor if self.divisor > 1 else total

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        window = windows[0]
        if self._benefits_from_packing:
            packed = emitter.allocate_buffer(window.shape, ranges[0])
            emitter.emit_loop([(Action.LOAD, window), (Action.STORE, packed)])
            window = packed
        shift = self.divisor.bit_length() - 1
        outputs = zip(self._iterate_outputs(window), output[:, None], strict=True)
        for (kernel, patch, bias), target in outputs:
            emitter.emit_constant(bias + self.divisor // 2, self.bias_bits)
            emitter.emit_dot(patch, kernel, self.weight_bits)
            emitter.emit_loop([(Action.SHIFT_RIGHT, shift), (Action.STORE, target)])

    @property
    def _benefits_from_packing(self) -> bool:
        """Whether copying dilated taps together takes fewer words than a dot product per tap."""
        outputs, taps, _ = self.kernels.shape
        saved_words = outputs * (taps - 1) * DOT_OVERHEAD_WORDS
        return self.dilation > 1 and self.groups == 1 and saved_words > taps * COPY_LOOP_WORDS

    def _iterate_outputs[T: np.generic](
        self, window: NDArray[T]
    ) -> Iterator[tuple[IntArray, NDArray[T], int]]:
        """Yield each output's kernel, the part of `window` that it reads, and its bias."""
        grouped = window.reshape(len(window), self.groups, -1)
        for index, kernel in enumerate(self.kernels):
            yield kernel, grouped[:, index * self.groups // len(self.bias)], int(self.bias[index])
