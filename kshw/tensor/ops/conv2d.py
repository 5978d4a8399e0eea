"""Convolution over time (causal) and bands (unpadded)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kshw.algebra.expr import Expr
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.arithmetic import check_bias, check_groups, expand_sum, infer_sum_range
from kshw.tensor.loops import (
    IMMEDIATE_RANGE,
    MAX_LOOP_STRIDE,
    Action,
    Addresses,
    LoopEmitter,
    Statement,
    build_reduction,
)
from kshw.tensor.operation import (
    ExprArray,
    IntArray,
    Shape,
    UnaryOperation,
    check_array,
    check_integer,
)

MAX_MAGNITUDE = 128
MAX_DIGIT = 4
RADIX = 2 * MAX_DIGIT + 1


@dataclass(frozen=True, eq=False)
class Conv2d(UnaryOperation):
    """Maps `(channels, bands)` or `(bands,)` to `(outputs, positions)`, every `stride` updates.

    `weights` has shape `(outputs, channels / groups, taps, kernel_bands)`. At position `p`,
    `weights[o, c, k, b]` multiplies band `p * band_stride + b * band_dilation` of `k * dilation`
    updates ago. The program size depends on the declared limits, not on the values: no weight is
    larger in magnitude than `max_magnitude`, and the layer has at most `max_nonzero` non-zero ones.
    """

    kind: ClassVar = "conv2d"

    weights: IntArray
    bias: IntArray
    max_magnitude: int
    max_nonzero: int | None = None
    stride: int = 1
    dilation: int = 1
    band_stride: int = 1
    band_dilation: int = 1
    groups: int = 1

    def __post_init__(self) -> None:
        for name in ("stride", "dilation", "band_dilation", "groups"):
            check_integer(self, name)
        check_integer(self, "band_stride", high=MAX_LOOP_STRIDE)
        check_integer(self, "max_magnitude", high=MAX_MAGNITUDE)
        axes = ["outputs", "channels", "taps", "bands"]
        check_array(self, "weights", axes, ValueRange(-self.max_magnitude, self.max_magnitude))
        check_bias(self, self.bias, self.weights, IMMEDIATE_RANGE)
        if self.max_nonzero is not None:
            check_integer(self, "max_nonzero", high=self.weights.size)
            if (count := np.count_nonzero(self.weights)) > self.max_nonzero:
                raise InputError(
                    f"weights has {count} non-zero values, but max_nonzero is {self.max_nonzero}"
                )

    @property
    def delays(self) -> range:
        return range(0, self.weights.shape[2] * self.dilation, self.dilation)

    @property
    def time_stride(self) -> int:
        return self.stride

    @property
    def fan_in(self) -> int:
        return self.weights[0].size

    @property
    def kernel_width(self) -> int:
        """The number of input bands that a kernel spans, dilation included."""
        return (self.weights.shape[3] - 1) * self.band_dilation + 1

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len(shapes[0]) > 2:
            raise InputError(f"the input must have 1 or 2 axes, got shape {list(shapes[0])}")
        channel_count, band_count = (1, *shapes[0])[-2:]
        check_groups(self.groups, self.weights.shape[1], channel_count, len(self.weights))
        if self.kernel_width > band_count:
            raise InputError(
                f"a kernel spans {self.kernel_width} bands, but the input has {band_count}"
            )
        return (len(self.weights), (band_count - self.kernel_width) // self.band_stride + 1)

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return infer_sum_range(self.weights, self.bias, ranges[0])

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        steps = windows[0].reshape(len(windows[0]), -1)
        indices = self._unfold_patches(np.arange(steps.shape[1]).reshape(windows[0].shape[1:]))
        outputs = zip(self.weights, indices, self.bias, strict=True)
        sums = [steps[:, patches] @ kernel.ravel() + bias for kernel, patches, bias in outputs]
        return np.stack(sums, axis=1)

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        outputs = zip(self.weights, self._unfold_patches(windows[0]), self.bias, strict=True)
        for kernel, patches, bias in outputs:
            yield from (expand_sum(kernel, patch, int(bias), scale) for patch in patches)

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        """One loop over positions computes all kernels.

        A loop cannot multiply, so weights are split into balanced base-9 digits, and each digit
        adds or subtracts a precomputed multiple of the input. NOPs pad the loop to a fixed length.
        """
        multiples = self._emit_multiples(emitter, windows[0], ranges[0])
        patches = {factor: self._unfold_patches(table) for factor, table in multiples.items()}
        body: list[Statement] = []
        for index, kernel in enumerate(self.weights):
            terms: list[Statement] = [
                (Action.ADD if term > 0 else Action.SUBTRACT, patches[abs(term)][index][:, tap])
                for tap, weight in enumerate(kernel.ravel().tolist())
                for term in _split_digits(weight)
                if term
            ]
            body += [(Action.LOAD, int(self.bias[index])), *terms, (Action.STORE, output[index])]
        digit_count = len(_split_digits(self.max_magnitude))
        length = (self.max_nonzero or self.weights.size) * digit_count + 2 * len(self.bias)
        emitter.emit_loop(body + [(Action.NOP, 0)] * (length - len(body)))

    def _emit_multiples(
        self, emitter: LoopEmitter, window: Addresses, value_range: ValueRange
    ) -> dict[int, Addresses]:
        """Compute `factor * window` for each digit value that `max_magnitude` allows."""
        *lower_terms, top_term = _split_digits(self.max_magnitude)
        units = [RADIX**position for position in range(len(lower_terms) + 1)]
        factors = [digit * unit for unit in units for digit in range(1, MAX_DIGIT + 1)]
        multiples = {1: window}
        for factor in factors[1 : factors.index(top_term) + 1]:
            addends: list[int] = []
            while remainder := factor - sum(addends):
                addends.append(max(known for known in multiples if known <= remainder))
            scaled_range = ValueRange(factor * value_range.low, factor * value_range.high)
            # Oldest tap first, `window` is contiguous, so that one loop covers all taps.
            table = emitter.allocate_buffer(window.shape, scaled_range)[::-1]
            operands = [multiples[addend][::-1] for addend in addends]
            emitter.emit_loop(build_reduction(Action.ADD, operands, table[::-1]))
            multiples[factor] = table
        return multiples

    def _unfold_patches[T: np.generic](self, window: NDArray[T]) -> list[NDArray[T]]:
        """Return for each output an im2col matrix of shape `(positions, fan_in)`."""
        grouped = window.reshape(len(window), self.groups, -1, window.shape[-1])
        view = sliding_window_view(grouped, self.kernel_width, axis=-1)
        strided = view[..., :: self.band_stride, :: self.band_dilation]
        matrices = strided.transpose(1, 3, 2, 0, 4).reshape(self.groups, -1, self.fan_in)
        return [matrices[index * self.groups // len(self.bias)] for index in range(len(self.bias))]


def _split_digits(weight: int) -> list[int]:
    """Return the terms `digit * RADIX**position` that add up to `weight`, lowest first."""
    terms: list[int] = []
    while weight:
        weight, digit = divmod(weight + MAX_DIGIT, RADIX)
        terms.append((digit - MAX_DIGIT) * RADIX ** len(terms))
    return terms
