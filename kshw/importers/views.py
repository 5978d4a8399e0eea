"""Expresses a selection of int8 elements as crop, reshape and concatenate layers."""

import math
from itertools import count

import numpy as np

from kshw.errors import InputError
from kshw.importers.network import References
from kshw.tensor import Concatenate, Crop, Operation, Reshape, Window
from kshw.tensor.graph import MAX_LAYERS
from kshw.tensor.operation import IntArray, Shape


class LayerList:
    """Layers with generated names. Here a reference's `node` is an index in `names`."""

    def __init__(self, input_name: str, input_shape: Shape) -> None:
        self.layers: dict[str, Operation] = {}
        self.names = [input_name]
        self.shapes = [input_shape]
        self._view_indices: dict[str, int] = {}

    def add_layer(self, layer: Operation) -> int:
        """Return the index of `layer`, or of an equal view that was added before."""
        if isinstance(layer, Concatenate | Crop | Reshape | Window):
            index = self._view_indices.setdefault(repr(layer), len(self.names))
            if index < len(self.names):
                return index
        if len(self.layers) == MAX_LAYERS:
            raise InputError(f"the network needs more than the limit of {MAX_LAYERS} layers")
        input_shapes = [self.shapes[self.names.index(name)] for name in layer.input_names]
        self.shapes.append(layer.infer_shape(input_shapes))
        prefix = layer.kind.removeprefix("quantized_")
        name = next(name for n in count(1) if (name := f"{prefix}_{n}") not in self.names)
        self.names.append(name)
        self.layers[name] = layer
        return len(self.names) - 1

    def add_view(self, references: References) -> str:
        """Return the name of a layer that holds `references`, which have three axes."""
        return self.names[self._add_selection(references)]

    def _add_selection(self, references: References) -> int:
        sources, positions = references["node"], references["index"]
        if (sources == sources.flat[0]).all():
            if (index := self._add_crop(int(sources.flat[0]), positions)) is not None:
                return self._add_reshape(index, positions.shape)
            # A transposition, which joins unit slices along the shortest axis.
            length, axis = min((n, axis) for axis, n in enumerate(positions.shape) if n > 1)
            parts = np.split(references, length, axis)
        else:
            axis = next(axis for axis in range(3) if np.diff(sources, axis=axis).any())
            changes = np.unique(np.nonzero(np.diff(sources, axis=axis))[axis])
            parts = np.split(references, changes + 1, axis)
        return self.add_layer(Concatenate([self.add_view(part) for part in parts], axis))

    def _add_reshape(self, index: int, shape: Shape) -> int:
        if self.shapes[index] == shape:
            return index
        return self.add_layer(Reshape(self.names[index], shape))

    def _add_crop(self, index: int, positions: IntArray) -> int | None:
        """Add a layer with the elements `positions` of layer `index`, if one crop selects them."""
        size, flat = math.prod(self.shapes[index]), positions.ravel()
        if np.array_equal(flat, np.arange(size)):
            return index
        shapes = [self.shapes[index], (1, 1, size)]
        for rows in (positions[:, 0, 0], positions[0, :, 0]):
            if len(rows) > 1 and (stride := int(rows[1] - rows[0])) > 0 and not size % stride:
                shapes.append((size // stride, 1, stride))
        for shape in shapes:
            axes = [np.unique(axis).tolist() for axis in np.unravel_index(flat, shape)]
            starts, stops, strides = zip(
                *((a[0], a[-1] + 1, a[1] - a[0] if a[1:] else 1) for a in axes), strict=True
            )
            selected = np.arange(size).reshape(shape)[
                tuple(map(slice, starts, stops, strides, strict=True))
            ]
            if np.array_equal(selected.ravel(), flat):
                name = self.names[self._add_reshape(index, shape)]
                return self.add_layer(Crop(name, starts, stops, strides))
        return None
