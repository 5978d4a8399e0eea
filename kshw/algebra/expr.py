"""KS-algebra expressions and their constructors.

The core algebra has bins, zero, min, max, quantiles, subtraction and the means A_alpha. Constants,
integer weights and temporal operators extend it to streams.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any, overload

from kshw.algebra.node import ExprNode, Kind
from kshw.algebra.printer import to_text
from kshw.errors import InputError

MAX_BINS = 4096
MAX_ARGUMENTS = 500_000
"""Maximum total argument count of a model, with each slice counted at its length."""

MAX_STEPS = 4096
"""Maximum `steps` of `delay`, `last` and `every`."""


class Expr(ExprNode):
    """An immutable expression with arithmetic operators. Equal expressions are one object."""

    __slots__ = ()

    def __repr__(self) -> str:
        return to_text(self)

    def __add__(self, other: Operand) -> Expr:
        return dot((1, 1), self, other)

    def __radd__(self, other: float) -> Expr:
        return dot((1, 1), other, self)

    def __sub__(self, other: Operand) -> Expr:
        return dot((1, -1), self, other)

    def __rsub__(self, other: float) -> Expr:
        return dot((1, -1), other, self)

    def __neg__(self) -> Expr:
        return dot((-1,), self)

    def __mul__(self, factor: int) -> Expr:
        return dot((factor,), self)

    __rmul__ = __mul__

    def __truediv__(self, divisor: int) -> Expr:
        if _require_integer(divisor, "divisor") < 1:
            raise InputError(f"divisor must be at least 1, got {divisor}")
        return Expr(Kind.DIVIDE, (self,), int(divisor))


type Operand = Expr | float
type Operands = Operand | Iterable[Operand]


def constant(value: float) -> Expr:
    """A finite constant, in the units of `s`."""
    if not abs(value) < 1e300:
        raise InputError(f"constant must be finite and below 1e300 in magnitude, got {value}")
    return Expr(Kind.CONSTANT, param=float(value) + 0.0)


ZERO = constant(0)


@dataclass(frozen=True)
class Bins:
    """Frame elements: `s[3]` is one bin, and `s[4:14]` and `s.hz(300, 900)` are slices."""

    size: int = MAX_BINS
    bin_hz: float | None = None

    @overload
    def __getitem__(self, index: int) -> Expr: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Expr, ...]: ...
    def __getitem__(self, index: int | slice) -> Expr | tuple[Expr, ...]:
        bins = tuple(Expr(Kind.BIN, param=k) for k in resolve_indices("s", self.size, index))
        return bins if isinstance(index, slice) else bins[0]

    def __iter__(self) -> Iterator[Expr]:
        return iter(self[:])

    def hz(self, low: float | Fraction, high: float | Fraction) -> tuple[Expr, ...]:
        """The bins whose frequency f has `low <= f < high`."""
        if self.bin_hz is None:
            raise InputError("hz() requires a [frontend]: vector inputs have no bin frequencies")
        selected = [k for k in range(self.size) if float(low) <= k * self.bin_hz < float(high)]
        if not selected:
            raise InputError(
                f"hz({float(low):g}, {float(high):g}) is empty: bins are "
                f"{self.bin_hz:g} Hz apart, from 0 to {(self.size - 1) * self.bin_hz:g} Hz"
            )
        return self[selected[0] : selected[-1] + 1]


s = Bins()


def resolve_indices(name: str, size: int, index: int | slice) -> range:
    """The indices of `name[index]`. Negative, out-of-range or empty selections are errors."""
    if isinstance(index, slice):
        start = 0 if index.start is None else _require_integer(index.start, "index")
        stop = size if index.stop is None else _require_integer(index.stop, "index")
        step = 1 if index.step is None else _require_integer(index.step, "slice step")
        source_text = f"{name}[{start}:{stop}]"
    else:
        start = _require_integer(index, "index")
        stop, step, source_text = start + 1, 1, f"{name}[{start}]"
    if not (0 <= start < size and 0 <= stop <= size):
        raise InputError(f"{source_text} is out of range: valid indices are 0 to {size - 1}")
    if step < 1 or start >= stop:
        raise InputError(f"{source_text} is empty")
    return range(start, stop, step)


def minimum(*args: Operands) -> Expr:
    return Expr(Kind.MIN, _flatten_operands(args))


def maximum(*args: Operands) -> Expr:
    return Expr(Kind.MAX, _flatten_operands(args))


def A(alpha: float, *args: Operands) -> Expr:
    """The additively homogeneous mean `ln(mean(exp(alpha x))) / alpha`, with its three limits."""
    if math.isnan(alpha):
        raise InputError(f"alpha must be a number, got {alpha}")
    if math.isinf(alpha):
        return maximum(*args) if alpha > 0 else minimum(*args)
    return Expr(Kind.MEAN, _flatten_operands(args), float(alpha) + 0.0)


def mean(*args: Operands) -> Expr:
    return A(0, *args)


def quantile(q: float | Fraction, *args: Operands) -> Expr:
    """The element at index `floor(q * (n - 1))` of the `n` arguments in ascending order."""
    if not 0 <= q <= 1:
        raise InputError(f"quantile q must be in [0, 1], got {float(q):g}")
    # Converting through `str` makes 0.7 exactly 7/10 rather than the float just below it.
    return Expr(Kind.QUANTILE, _flatten_operands(args), Fraction(str(q)))


def median(*args: Operands) -> Expr:
    return quantile(Fraction(1, 2), *args)


def get_quantile_rank(expr: Expr) -> int:
    """The index, among its sorted arguments, that a quantile selects."""
    return math.floor(expr.param * (len(expr.args) - 1))


def dot(weights: Sequence[int], *args: Operands) -> Expr:
    """The weighted sum of the arguments, with integer `weights`."""
    terms = _flatten_operands(args)
    integer_weights = tuple(_require_integer(weight, "weight") for weight in weights)
    if len(integer_weights) != len(terms):
        raise InputError(f"dot has {len(integer_weights)} weights for {len(terms)} arguments")
    if integer_weights == (-1,) and terms[0].kind is Kind.CONSTANT:
        return constant(-terms[0].param)
    return Expr(Kind.SUM, terms, integer_weights)


@overload
def delay(steps: int, x: Operand) -> Expr: ...
@overload
def delay(steps: int, x: Iterable[Operand]) -> tuple[Expr, ...]: ...
def delay(steps: int, x: Operands) -> Expr | tuple[Expr, ...]:
    """`x`, or each element of a slice, delayed by `steps` of its own updates."""
    if isinstance(x, Iterable):
        return tuple(delay(steps, item) for item in x)
    return (
        Expr(Kind.DELAY, (as_expr(x),), int(steps))
        if _validate_step_count(steps, min_count=0)
        else as_expr(x)
    )


def last(steps: int, x: Operands) -> tuple[Expr, ...]:
    """A sliding window: the latest `steps` values of `x` or of a slice, newest first."""
    items = _flatten_operands([x])
    if _validate_step_count(steps, min_count=1) * len(items) > MAX_ARGUMENTS:
        raise InputError(f"last({steps}, ...) exceeds the limit of {MAX_ARGUMENTS} arguments")
    return _flatten_operands(delay(lag, items) for lag in range(steps))


def every(steps: int, x: Operand) -> Expr:
    """`x` decimated by a factor of `steps`."""
    return Expr(Kind.EVERY, (as_expr(x),), _validate_step_count(steps, min_count=1))


def select(condition: Operand, if_positive: Operand, otherwise: Operand) -> Expr:
    """`if_positive` where `condition > 0`, else `otherwise`."""
    return Expr(Kind.SELECT, tuple(map(as_expr, (condition, if_positive, otherwise))))


def running_min(gate: Operand, x: Operand) -> Expr:
    """The minimum of `x` since the last update with `gate <= 0`, including that update."""
    return Expr(Kind.RUNNING_MIN, (as_expr(gate), as_expr(x)))


def running_max(gate: Operand, x: Operand) -> Expr:
    """The maximum of `x` since the last update with `gate <= 0`, including that update."""
    return Expr(Kind.RUNNING_MAX, (as_expr(gate), as_expr(x)))


def as_expr(value: object) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, Real):
        return constant(float(value))
    raise InputError(f"expected a single expression, got {type(value).__name__}")


def _flatten_operands(args: Iterable[Operands]) -> tuple[Expr, ...]:
    groups = (arg if isinstance(arg, Iterable) else (arg,) for arg in args)
    flat = tuple(as_expr(item) for group in groups for item in group)
    if not flat:
        raise InputError("an operator requires at least one argument")
    return flat


def _require_integer(value: Any, description: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"{description} must be an integer, got {value}") from None


def _validate_step_count(steps: int, min_count: int) -> int:
    if not min_count <= _require_integer(steps, "steps") <= MAX_STEPS:
        raise InputError(f"steps must be in [{min_count}, {MAX_STEPS}], got {steps}")
    return int(steps)
