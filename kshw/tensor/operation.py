"""The interface of a tensor operation, and attribute checks that operations share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kshw.algebra.expr import MAX_STEPS, Expr
from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.loops import Addresses, LoopEmitter

type Shape = tuple[int, ...]
"""`(size,)`, `(channels, bands)` or `(height, width, channels)`. Flattening is row-major."""
type IntArray = NDArray[np.int64]
type ExprArray = NDArray[np.object_]
type BlockFunction = Callable[[Sequence[IntArray]], IntArray]


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    """Maps input tensors to one output tensor, once every `time_stride` input updates.

    All values are integers in the source's LSB. `evaluate` receives one window per input, of shape
    `(len(delays), *input_shape)`; the two lowerings receive only `buffered_delays`. Before the
    first frame, a window holds the input's steady-state value for silence.
    """

    kind: ClassVar[str]
    """The value of `op` in a model file."""
    has_scalar_form: ClassVar[bool] = True
    """Whether `build_expressions` is implemented. If not, the model bypasses the scalar graph."""
    is_recursive: ClassVar[bool] = False
    """Whether the output depends on its own earlier values."""

    @property
    @abstractmethod
    def input_names(self) -> tuple[str, ...]:
        """Each is `s`, a `[define]` entry or another layer."""

    @property
    def delays(self) -> range:
        """The delays, in input updates, at which the inputs are read."""
        return range(1)

    @property
    def buffered_delays(self) -> range:
        """The part of `delays` that the input's delay line provides; the rest is internal state."""
        return self.delays

    @property
    def memory_length(self) -> int:
        """The number of later input updates at which one update still affects the output."""
        return self.delays[-1]

    @property
    def time_stride(self) -> int:
        return 1

    @property
    def fan_in(self) -> int:
        """An upper bound on the operands per output element."""
        return len(self.delays) * len(self.input_names)

    def select_bins(self, bin_count: int) -> range:
        """Return the bins that may be read if the input is `s`."""
        return range(bin_count)

    def infer_shape(self, shapes: Sequence[Shape]) -> Shape:
        """Return the output shape, or raise InputError if the input `shapes` are invalid."""
        return shapes[0]

    def check_input_ranges(self, ranges: Sequence[ValueRange]) -> None:  # noqa: B027
        """Raise InputError if the operation is undefined for some values in `ranges`."""

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        """Return a range that holds every output element."""
        return ValueRange.from_ranges(ranges)

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        """Return a range that holds every value that `emit_code` compares or shifts."""
        return self.infer_range(ranges)

    def evaluate(self, windows: Sequence[IntArray]) -> IntArray:
        """Compute one output tensor."""
        output: IntArray = self.evaluate_block([window[None] for window in windows])[0]
        return output

    @abstractmethod
    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        """The integer reference. Each window and the result have a leading axis of steps.

        A recursive operation returns its steady state for each step's windows.
        """

    def create_block_function(self, initial_inputs: Sequence[IntArray]) -> BlockFunction:
        """Return `evaluate_block` for a new stream. A recursive operation adds its state here."""
        return self.evaluate_block

    def build_expressions(self, windows: Sequence[ExprArray], scale: float) -> Iterable[Expr]:
        """Lower to one KS expression per output element. `scale` is the value of one LSB."""
        raise InputError(f"{self.kind} cannot be expanded into formulas")

    def emit_code(
        self,
        emitter: LoopEmitter,
        windows: Sequence[Addresses],
        ranges: Sequence[ValueRange],
        output: Addresses,
    ) -> None:
        """Lower to processor loops that write `output`."""
        raise InputError(f"{self.kind} cannot be compiled to processor loops")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )


@dataclass(frozen=True, eq=False)
class UnaryOperation(Operation):
    input: str

    @property
    def input_names(self) -> tuple[str, ...]:
        return (self.input,)


@dataclass(frozen=True, eq=False)
class MaxPoolOperation(UnaryOperation):
    size: int
    stride: int = 1

    def __post_init__(self) -> None:
        check_integer(self, "size")
        check_integer(self, "stride")

    def infer_accumulator_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return get_comparison_range(ranges[0])


@dataclass(frozen=True, eq=False)
class VariadicOperation(Operation):
    inputs: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str) or not self.inputs:
            raise InputError(f"inputs must be a non-empty list of names, got {self.inputs!r:.60}")
        object.__setattr__(self, "inputs", tuple(self.inputs))

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self.inputs)


def check_integer(operation: Operation, name: str, low: int = 1, high: int = MAX_STEPS) -> None:
    """Check that the attribute `name` is an integer in `[low, high]`, and store it as an int."""
    value = getattr(operation, name)
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        raise InputError(f"{name} must be an integer in [{low}, {high}], got {value!r:.30}")
    object.__setattr__(operation, name, int(value))


def check_array(
    operation: Operation, name: str, axes: Sequence[str], value_range: ValueRange
) -> None:
    """Check the attribute `name`, and store it as a read-only int64 array with these `axes`."""
    expected = f"{name} must be a non-empty integer array of shape ({', '.join(axes)})"
    try:
        array: NDArray[Any] = np.array(getattr(operation, name))
    except ValueError:
        raise InputError(f"{expected}, but its rows differ in length") from None
    if array.ndim != len(axes) or not array.size or array.dtype.kind not in "iu":
        raise InputError(f"{expected}, got {array.dtype} of shape {array.shape}")
    low, high = value_range
    if (outliers := np.argwhere((array < low) | (array > high))).size:
        index = outliers[0].tolist()
        raise InputError(f"{name}{index} must be in [{low}, {high}], got {array[tuple(index)]}")
    array = array.astype(np.int64)
    array.flags.writeable = False
    object.__setattr__(operation, name, array)


def get_comparison_range(value_range: ValueRange) -> ValueRange:
    """Return the range of the operands and differences in comparisons within `value_range`."""
    low, high = value_range
    return ValueRange.from_ranges(
        [value_range, ValueRange(-high, -low), ValueRange(low - high, high - low)]
    )


@contextmanager
def prefix_errors(key_path: str) -> Iterator[None]:
    """Prefix the message of any InputError with `key_path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key_path}: {error}" if key_path else str(error)) from None


def get_common_period(periods: Sequence[int], description: str) -> int:
    if len(distinct := sorted(set(periods))) > 1:
        raise InputError(f"{description} must have the same period, got {distinct!r:.60} frames")
    return periods[0]
