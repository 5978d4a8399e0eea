"""Floating-point reference evaluation of expressions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kshw.algebra.analysis import compute_period, fold_expressions, support
from kshw.algebra.expr import Expr, Kind, get_quantile_rank
from kshw.errors import InputError

Floats = NDArray[np.float64]


def additive_mean(alpha: float, values: ArrayLike, axis: int = -1) -> Floats:
    """A_alpha along `axis`, for any alpha from -inf to inf."""
    x = np.asarray(values, dtype=float)
    if abs(alpha) < 1e-100:
        return x.mean(axis)
    extremum = x.max(axis, keepdims=True) if alpha > 0 else x.min(axis, keepdims=True)
    if np.isinf(alpha):
        return extremum.squeeze(axis)
    # Subtracting the extremum avoids overflow; expm1 preserves precision for small alpha.
    differences = np.subtract(x, extremum, out=np.zeros_like(x), where=x != extremum)
    with np.errstate(over="ignore"):
        return extremum.squeeze(axis) + np.log1p(np.expm1(alpha * differences).mean(axis)) / alpha


def power_mean(alpha: float, values: ArrayLike, axis: int = -1) -> Floats:
    """M_alpha of non-negative values along `axis`: harmonic at -1, geometric at 0, RMS at 2."""
    x = np.asarray(values, dtype=float)
    if (x < 0).any():
        raise InputError(f"power_mean requires non-negative values, got {x.min():g}")
    with np.errstate(divide="ignore"):
        return np.exp(additive_mean(alpha, np.log(x), axis))


class _Signal(NamedTuple):
    """`values[0]` is the initial value, followed by one value per `period` frames."""

    values: Floats
    period: int


def evaluate(expr: Expr, spectra: ArrayLike, before: float = 0.0) -> Floats:
    """Evaluate `expr` on `spectra` of shape (bins,) or (frames, bins), once per update.

    `before` is the value of every bin before the first frame, as read by delays.
    """
    input_array = np.asarray(spectra, dtype=float)
    frames = input_array.reshape(-1, input_array.shape[-1])
    if (max_bin := max(support(expr), default=0)) >= frames.shape[1]:
        raise InputError(f"s[{max_bin}] is out of range: the spectra have {frames.shape[1]} bins")

    def evaluate_node(node: Expr, args: list[_Signal]) -> _Signal:
        if node.kind is Kind.BIN:
            return _Signal(np.concatenate([[before], frames[:, node.param]]), 1)
        if node.kind is Kind.CONSTANT:
            return _Signal(np.full(len(frames) + 1, node.param), 1)
        node_period = compute_period(node, (arg.period for arg in args))
        sampled = np.stack([arg.values[:: node_period // arg.period] for arg in args])
        return _Signal(_apply_operator(node, sampled), node_period)

    values = fold_expressions([expr], evaluate_node)[expr].values[1:]
    return values.reshape(input_array.shape[:-1]) if len(values) == len(frames) else values


def _apply_operator(expr: Expr, x: Floats) -> Floats:
    """Apply the operator of `expr` to `x` of shape (arguments, updates)."""
    match expr.kind:
        case Kind.MIN:
            return x.min(axis=0)
        case Kind.MAX:
            return x.max(axis=0)
        case Kind.MEAN:
            return additive_mean(expr.param, x, axis=0)
        case Kind.QUANTILE:
            return np.partition(x, get_quantile_rank(expr), axis=0)[get_quantile_rank(expr)]
        case Kind.SUM:
            return np.array(expr.param, dtype=float) @ x
        case Kind.DIVIDE:
            return x[0] / expr.param
        case Kind.DELAY:
            return x[0, np.maximum(np.arange(x.shape[1]) - expr.param, 0)]
        case Kind.EVERY:
            return x[0]
        case Kind.SELECT:
            return np.where(x[0] > 0, x[1], x[2])
    extremum = np.maximum if expr.kind is Kind.RUNNING_MAX else np.minimum
    segments = np.split(x[1], np.flatnonzero(x[0] <= 0))
    return np.concatenate([extremum.accumulate(segment) for segment in segments])
