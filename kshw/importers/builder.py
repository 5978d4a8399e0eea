"""The operators that the formats share, as nodes of a `Network`.

Fusing an operator into a node appends a modified copy, so other readers of the node are unaffected.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kshw.errors import InputError
from kshw.importers.network import (
    MAX_FILE_BYTES,
    MAX_TOTAL_ELEMENTS,
    PADDING,
    UNBOUNDED,
    Convolution,
    Dense,
    FloatArray,
    Input,
    Network,
    Node,
    Pooling,
    Quantization,
    References,
    Sum,
    Window,
    check_shape,
    is_constant,
    list_sources,
)


class NetworkBuilder:
    """Methods take and return references. New nodes get the name `operator_name`.

    Keyword arguments named `fields` set attributes of the new node, such as `quantization`.
    """

    def __init__(self, feature_count: int | None) -> None:
        self.network = Network()
        self.feature_count = feature_count
        self.operator_name = "input"
        self._element_count = 0

    @contextmanager
    def enter_operator(self, name: str) -> Iterator[None]:
        """Name the operator in new nodes and in errors."""
        self.operator_name = name
        try:
            yield
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def count_elements(self, values: Iterable[Any]) -> None:
        """Add the arrays among `values` to a total, which bounds the time and memory of reading."""
        self._element_count += sum(each.size for each in values if isinstance(each, np.ndarray))
        if self._element_count > MAX_TOTAL_ELEMENTS:
            raise InputError(f"the tensors exceed the limit of {MAX_TOTAL_ELEMENTS} elements")

    def add_node(self, node: Node) -> References:
        if any(map(is_constant, node.inputs)):
            raise InputError("its data input must not be a constant")
        node.name = node.name or self.operator_name
        return self.network.add_node(node)

    def add_input(self, shape: Sequence[int], **fields: Any) -> References:
        """The last axis of length `feature_count` holds the features, and the others are time.

        Without such an axis, a flat input is consecutive frames. Without a `feature_count`, the
        whole input is one vector.
        """
        check_shape(shape)
        size = math.prod(shape)
        count = self.feature_count or size
        axes = [axis for axis, length in enumerate(shape) if length == count]
        if not axes and self.feature_count and (size % count or max(shape) != size):
            raise InputError(
                f"its shape {list(shape)} does not fit the front end's {count} features per frame"
            )
        frames = self.add_node(Input(shape=(size // count, 1, count), **fields))
        if not axes:
            return frames.reshape(shape)
        other_lengths = np.delete(shape, axes[-1])
        return np.moveaxis(frames.reshape(*other_lengths, count), -1, axes[-1])

    def add_convolution(
        self,
        data: References,
        weights: FloatArray,
        bias: ArrayLike | None,
        window: Window,
        node_type: type[Convolution] = Convolution,
        **fields: Any,
    ) -> References:
        """`data` is (time, band, channel). The number of groups follows from `weights`."""
        if is_constant(data) or not is_constant(weights):
            raise InputError("it must have variable data and constant weights")
        group_count, remainder = divmod(data.shape[2], weights.shape[3])
        if remainder or len(weights) % group_count:
            raise InputError(f"weights of shape {weights.shape} do not fit data of {data.shape}")
        bias = np.broadcast_to(np.ravel(0.0 if bias is None else bias), len(weights))
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise InputError("its parameters must be finite")
        data, window = _absorb_padding(data, window._replace(size=weights.shape[1:3]))
        if _is_transposed(data):
            operands = data.swapaxes(0, 1), weights.swapaxes(1, 2), bias, window.swap_axes()
            return self.add_convolution(*operands, node_type, **fields).swapaxes(0, 1)
        return self.add_node(
            node_type(
                shape=(*window.infer_shape(data.shape), len(weights)),
                inputs=(data,),
                weights=weights.astype(float),
                bias=bias.astype(float),
                window=window,
                **fields,
            )
        )

    def add_dense(
        self, data: References, weights: FloatArray, bias: ArrayLike | None, **fields: Any
    ) -> References:
        """Apply `weights` (outputs, inputs) to the last axis of `data`."""
        rows, kernel = data.reshape(-1, 1, data.shape[-1]), weights[:, None, None]
        if weights.shape[1:] != data.shape[-1:]:
            raise InputError(f"weights of shape {weights.shape} do not fit data of {data.shape}")
        if len(rows) == 1 and not is_constant(data):
            # Permuting the weights is free, whereas a transposed input would be copied.
            order = np.argsort(rows.ravel())
            rows, kernel = rows[..., order], kernel[..., order]
        result = self.add_convolution(rows, kernel, bias, Window(), Dense, **fields)
        return result.reshape(*data.shape[:-1], -1)

    def add_pooling(
        self, data: References, function: Literal["average", "max"], window: Window, **fields: Any
    ) -> References:
        """`data` is (time, band, channel)."""
        shape = (*window.infer_shape(data.shape), data.shape[2])
        if window.dilations != (1, 1):
            raise InputError(f"dilated pooling is not supported, got {window.dilations}")
        if (data == PADDING).any():
            if function == "max":
                raise InputError("max pooling of zero-padded data is not supported")
            return self.add_mean(data, window, **fields)
        if _is_transposed(data):
            result = self.add_pooling(data.swapaxes(0, 1), function, window.swap_axes(), **fields)
            return result.swapaxes(0, 1)
        fields["quantization"] = self.network.get_quantization(data)
        return self.add_node(
            Pooling(shape=shape, inputs=(data,), function=function, window=window, **fields)
        )

    def add_mean(self, data: References, window: Window, **fields: Any) -> References:
        """Average pooling that counts padded positions, and may change the quantization."""
        weight = 1 / math.prod(window.size)
        check_shape(shape := (data.shape[2], *window.size, 1))
        fields["weight_scales"] = np.full(shape[0], weight)
        return self.add_convolution(data, np.full(shape, weight), None, window, **fields)

    def add_reduction(
        self,
        data: References,
        axes: Sequence[int],
        keeps_axes: bool,
        add_pooling: Callable[[References, Window], References],
    ) -> References:
        """Reduce `axes` by calling `add_pooling` with a window that covers them."""
        axes = sorted({axis % data.ndim for axis in axes})
        moved = np.moveaxis(data, axes, range(len(axes)))
        kept_shape = moved.shape[len(axes) :]
        columns = moved.reshape(-1, 1, math.prod(kept_shape))
        columns = columns[np.argsort(columns[:, 0, 0])]
        result = add_pooling(columns, Window((len(columns), 1))).reshape(kept_shape)
        return np.expand_dims(result, tuple(axes)) if keeps_axes else result

    def add_sum(self, first: References, second: References, **fields: Any) -> References:
        if first.shape != second.shape:
            raise InputError(f"its inputs must have one shape, got {first.shape}, {second.shape}")
        order = self._find_storage_order(first)
        inputs = (first.ravel()[order], second.ravel()[order])
        result = self.add_node(Sum(shape=order.shape, inputs=inputs, **fields))
        return _restore_order(result, order, first.shape)

    def add_affine(
        self,
        data: References,
        gain: ArrayLike = 1.0,
        offset: ArrayLike = 0.0,
        gain_scale: float | None = None,
        **fields: Any,
    ) -> References:
        """Compute `data * gain + offset`, inside the preceding convolution where possible.

        With `gain_scale`, the gains are integer multiples of it, and remain exact.
        """
        shape = np.broadcast_shapes(data.shape, np.shape(gain), np.shape(offset))
        if math.prod(shape) != data.size:
            raise InputError(f"it broadcasts data of shape {data.shape} to {shape}")
        order = self._find_storage_order(data)
        parameters = np.stack([np.broadcast_to(p, shape).ravel()[order] for p in (gain, offset)])
        is_per_channel = (parameters == parameters[:, :1, :1]).all()
        if not is_per_channel:
            order, parameters = order.reshape(1, 1, -1), parameters.reshape(2, 1, 1, -1)
        gains, offsets = parameters[:, 0, 0].astype(float)
        node = self._get_fusible_node(data)
        if isinstance(node, Convolution) and node.bounds == UNBOUNDED and node.shape == order.shape:
            scales = node.weight_scales
            fused = replace(
                node,
                weights=node.weights * gains[:, None, None, None],
                bias=node.bias * gains + offsets,
                weight_scales=scales * abs(gains)
                if scales is not None and min(gains) > 0
                else None,
                **fields,
            )
            return _restore_order(self.add_node(fused), order, shape)
        columns, weights = data.ravel()[order], gains[:, None, None, None]
        if gain_scale is None and (gains == 1).all():
            gain_scale = 1.0
        if gain_scale is not None:
            fields["weight_scales"] = np.full(len(gains), gain_scale)
        result = self.add_convolution(columns, weights, offsets, Window(), **fields)
        return _restore_order(result, order, shape)

    def add_clip(self, data: References, low: float, high: float) -> References:
        """Limit floating-point values to [low, high]."""
        node = self._get_fusible_node(data)
        if not isinstance(node, Convolution | Sum | Pooling):
            return self.add_affine(data, bounds=(low, high))
        if isinstance(node, Pooling) and node.function == "max":
            clipped = replace(node, inputs=(self.add_clip(node.inputs[0], low, high),))
            return self.add_node(clipped).ravel()[data["index"]]
        bounds = tuple(np.clip(node.bounds, low, high).tolist())
        return self.add_node(replace(node, bounds=bounds)).ravel()[data["index"]]

    def add_quantizer(self, data: References, quantization: Quantization) -> References:
        """Round `data` to `quantization`, in the node that computes it where possible."""
        result = data.copy()
        for index in list_sources(data):
            node, is_selected = self.network.nodes[index], data["node"] == index
            if node.quantization == quantization:
                continue
            if isinstance(node, Pooling) and node.function == "average":
                if node.window.padding == Window().padding:
                    fields = {"quantization": quantization, "bounds": node.bounds}
                    rounded = self.add_mean(node.inputs[0], node.window, **fields)
                else:
                    whole = self.network.get_references(index)
                    rounded = self.add_affine(whole, quantization=quantization)
            elif node.quantization is None and not isinstance(node, Pooling):
                rounded = self.add_node(replace(node, quantization=quantization))
            else:
                whole = self.network.get_references(index)
                rounded = self.add_affine(whole, quantization=quantization)
            result[is_selected] = rounded.ravel()[data["index"][is_selected]]
        return result

    def _get_fusible_node(self, data: References) -> Node | None:
        """The floating-point node that computes all of `data`, if there is one."""
        indices = np.unique(data["node"])
        if len(indices) > 1 or indices[0] < 0 or self.network.nodes[indices[0]].quantization:
            return None
        return self.network.nodes[indices[0]]

    def _find_storage_order(self, data: References) -> NDArray[np.intp]:
        """Flat indices that arrange `data` as (time, band, channel), as its source stores it."""
        order, sources = np.argsort(data.ravel()), list_sources(data)
        if len(sources) > 1:
            return np.arange(data.size).reshape(-1, 1, data.shape[-1])
        node = self.network.nodes[sources[0]]
        positions = np.unravel_index(data["index"], node.shape)
        shape = [len(np.unique(position)) for position in positions]
        return order.reshape(shape if math.prod(shape) == data.size else (1, 1, -1))


def pad_tensor(data: NDArray[Any], widths: ArrayLike) -> NDArray[Any]:
    """Pad with zeros. `widths` has the shape (axes, 2)."""
    widths = np.asarray(widths)
    check_shape(shape := (data.shape + widths.sum(axis=1)).tolist())
    if widths.min() < 0:
        raise InputError(f"negative padding is not supported, got {widths.tolist()}")
    result = np.zeros(shape, data.dtype) if is_constant(data) else np.full(shape, PADDING)
    result[tuple(map(slice, widths[:, 0], widths[:, 0] + data.shape, strict=True))] = data
    return result


def concatenate_tensors(parts: Sequence[NDArray[Any]], axis: int) -> NDArray[Any]:
    if len(set(map(is_constant, parts))) > 1:
        raise InputError("concatenating data with a constant is not supported")
    check_shape([sum(part.size for part in parts)])
    return np.concatenate(parts, axis)


def read_network_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"the file exceeds the limit of {MAX_FILE_BYTES} bytes")
    return content


def _restore_order(result: References, order: NDArray[np.intp], shape: Sequence[int]) -> References:
    return result.ravel()[np.argsort(order, axis=None)].reshape(shape)


def _is_transposed(data: References) -> bool:
    """Whether the source of `data` stores its second axis outside its first."""
    corner = data[:2, :2, 0]
    if corner.size < 4 or np.ptp(corner["node"]):
        return False
    return bool(corner["index"][1, 0] < corner["index"][0, 1])


def _absorb_padding(data: References, window: Window) -> tuple[References, Window]:
    """Move the zero borders of `data` into the padding of `window`."""
    times, bands, _ = np.nonzero(data != PADDING)
    if not times.size:
        raise InputError("it reads only padding")
    starts, stops = np.array([times.min(), bands.min()]), np.array([times.max(), bands.max()]) + 1
    time, band = (window.padding + np.stack([starts, data.shape[:2] - stops], axis=1)).tolist()
    padding = (time[0], time[1]), (band[0], band[1])
    return data[tuple(map(slice, starts, stops, strict=True))], window._replace(padding=padding)
