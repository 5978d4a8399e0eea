"""Differentiable, quantisation-aware forms of the tensor operations.

Arrays are float32 in LSB, with time as the last axis. Time is circular. With `quantize` true, a
layer equals its operation's integer reference exactly, and rounding passes gradients unchanged.
"""

from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp

from kshw import tensor

type Flag = jax.Array | bool


def apply_layer(
    operation: tensor.Operation,
    inputs: Sequence[jax.Array],
    parameters: Sequence[jax.Array],
    quantize: Flag,
) -> jax.Array:
    """`parameters` are a convolution's weights, of shape (outputs, fan-in), and its bias."""
    taps = _unfold_time(inputs[0], operation.delays, operation.time_stride)
    match operation:
        case tensor.Conv1d(groups=groups, divisor=divisor):
            patches = jnp.stack([tap.reshape(groups, -1, tap.shape[-1]) for tap in taps], axis=1)
            return _divide(_multiply_groups(patches, *parameters), divisor, quantize)
        case tensor.Conv2d(groups=groups, band_stride=stride):
            offsets = range(0, operation.kernel_width, operation.band_dilation)
            columns = [column for tap in taps for column in _unfold_bands(tap, offsets, stride)]
            patches = jnp.stack([each.reshape(-1, *each.shape[-2:]) for each in columns], axis=1)
            sums = _multiply_groups(patches.reshape(groups, -1, patches[0, 0].size), *parameters)
            return sums.reshape(-1, *patches.shape[-2:])
        case tensor.Requantize(divisor=divisor, low=low, high=high):
            values = _divide(inputs[0], divisor, quantize)
            values = values if low is None else jnp.where(values < low, low, values)
            return values if high is None else jnp.where(values > high, high, values)
        case tensor.TimeMaxPool():
            return _select_maximum(taps)
        case tensor.BandMaxPool(size=size, stride=stride):
            return _select_maximum(_unfold_bands(inputs[0], range(size), stride))
        case tensor.MovingSum():
            return reduce(jnp.add, taps)
        case tensor.Add():
            return reduce(jnp.add, inputs)
        case tensor.Concatenate():
            return jnp.concatenate(inputs)
        case tensor.Slice(start=start, stop=stop):
            return inputs[0][start:stop]
    raise TypeError(f"the operation {operation.kind} cannot follow a trainable layer")


def pass_gradient(values: jax.Array, replacement: jax.Array) -> jax.Array:
    """The straight-through estimator: the value of `replacement`, and the gradient of `values`."""
    return jax.lax.stop_gradient(replacement) + (values - jax.lax.stop_gradient(values))


def round_half_up(values: jax.Array, quantize: Flag) -> jax.Array:
    return pass_gradient(values, jnp.where(quantize, jnp.floor(values + 0.5), values))


def _divide(values: jax.Array, divisor: int, quantize: Flag) -> jax.Array:
    return values if divisor == 1 else round_half_up(values / divisor, quantize)


def _select_maximum(candidates: Sequence[jax.Array]) -> jax.Array:
    """Unlike with `jnp.maximum`, one candidate gets the whole gradient, which is faster."""
    return reduce(lambda best, other: jnp.where(other > best, other, best), candidates)


def _unfold_time(values: jax.Array, delays: range, stride: int) -> list[jax.Array]:
    """For each delay, the value that many updates before the last of every `stride` updates."""
    phases = jnp.unstack(values.reshape(*values.shape[:-1], -1, stride), axis=-1)
    offsets = [divmod(stride - 1 - delay, stride) for delay in delays]
    return [jnp.roll(phases[phase], -shift, axis=-1) for shift, phase in offsets]


def _unfold_bands(values: jax.Array, offsets: range, stride: int) -> list[jax.Array]:
    """For each offset, the band at that offset from every `stride`-th band, without padding."""
    *channels, band_count, step_count = values.shape
    count = (band_count - offsets[-1] - 1) // stride + 1
    if offsets == range(stride):
        # The gradient of a reshape is much faster than that of strided slices.
        pools = values[..., : count * stride, :].reshape(*channels, count, stride, step_count)
        return list(jnp.unstack(pools, axis=-2))
    return [values[..., offset::stride, :][..., :count, :] for offset in offsets]


def _multiply_groups(patches: jax.Array, weights: jax.Array, bias: jax.Array) -> jax.Array:
    """Maps the im2col array, of shape (groups, ..., columns), to (outputs, columns)."""
    groups = zip(jnp.split(weights, len(patches)), patches, strict=True)
    products = [rows @ matrix.reshape(rows.shape[1], -1) for rows, matrix in groups]
    return jnp.concatenate(products) + bias[:, None]
