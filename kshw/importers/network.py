"""The intermediate form that every reader produces.

A node computes one tensor of shape (time, band, channel) from real-valued parameters. Its inputs
are arrays of references to other nodes' elements, so reshaping, slicing, transposing and
concatenating are NumPy calls in a reader, and no node depends on a format's memory layout.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.tensor.operation import IntArray

REFERENCE = np.dtype([("node", np.int32), ("index", np.int32)])
"""An index in `Network.nodes`, and a row-major index in that node's tensor."""
PADDING = np.array((-1, 0), REFERENCE)
"""Stands for the real value 0."""

MAX_FILE_BYTES = 1 << 24
MAX_NODES = 4096
MAX_TENSOR_ELEMENTS = 1 << 20
MAX_TOTAL_ELEMENTS = 1 << 24
UNBOUNDED = (-math.inf, math.inf)

type References = NDArray[np.void]
type FloatArray = NDArray[np.float64]
type Pair = tuple[int, int]


class Quantization(NamedTuple):
    """The int8 value q stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int


class Window(NamedTuple):
    """The geometry of a convolution or pooling. Each field has a time entry and a band entry."""

    size: Pair = (1, 1)
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))

    @property
    def spans(self) -> list[int]:
        return [(n - 1) * d + 1 for n, d in zip(self.size, self.dilations, strict=True)]

    def infer_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The output's time and band lengths for an input of `shape`."""
        if min(*self.size, *self.strides, *self.dilations) < 1 or np.min(self.padding) < 0:
            raise InputError(f"its geometry is invalid: {self}")
        padded = np.add(shape[:2], np.sum(self.padding, axis=1))
        check_shape([*padded, shape[2]])
        return tuple(((padded - self.spans) // self.strides + 1).tolist())

    def swap_axes(self) -> Window:
        return Window._make(pair[::-1] for pair in self)

    def pad_same(self, shape: Sequence[int]) -> Window:
        """Pad to one output per stride. An odd remainder goes at the end."""
        time, band = (
            max((math.ceil(length / stride) - 1) * stride + span - length, 0)
            for length, stride, span in zip(shape[:2], self.strides, self.spans, strict=True)
        )
        return self._replace(padding=((time // 2, -(-time // 2)), (band // 2, -(-band // 2))))


@dataclass(eq=False, kw_only=True)
class Node:
    """`quantization` is None in floating point. `bounds` clips the real result."""

    name: str = ""
    shape: tuple[int, ...]
    inputs: tuple[References, ...] = ()
    quantization: Quantization | None = None
    bounds: tuple[float, float] = UNBOUNDED


@dataclass(eq=False, kw_only=True)
class Input(Node):
    """The frames of one inference, of shape (frames, 1, features)."""


@dataclass(eq=False, kw_only=True)
class Variable(Node):
    """Holds the value that `update` had in the previous inference, and 0 in the first."""

    update: References | None = None


@dataclass(eq=False, kw_only=True)
class Convolution(Node):
    """`weights` has the shape (output channels, time, band, input channels per group).

    If the file is quantised, the weights are integer multiples of `weight_scales`.
    `fixed_point` is a multiplier and shift that replace those derived from the scales.
    """

    weights: FloatArray
    bias: FloatArray
    window: Window
    weight_scales: FloatArray | None = None
    fixed_point: tuple[IntArray, IntArray] | None = None


@dataclass(eq=False, kw_only=True)
class Dense(Convolution):
    """A 1x1 convolution that rounds as a fully connected layer does."""


@dataclass(eq=False, kw_only=True)
class Pooling(Node):
    """Ignores padded positions, and has the quantization of its input."""

    function: Literal["average", "max"]
    window: Window


@dataclass(eq=False, kw_only=True)
class Sum(Node):
    """The element-wise sum of two inputs."""


class Output(NamedTuple):
    """The logits, and the final function that the file applies to them."""

    logits: References
    function: Literal["softmax", "sigmoid"] | None = None
    gain: float = 1.0
    """Multiplies the logits before `function`."""
    is_exclusive: bool = False
    """Whether exactly one class applies, even if `function` is a sigmoid."""
    form: Literal["scores", "complement", "total"] = "scores"
    """While a reader follows post-processing: the scores, 1 minus them, or their sum."""


@dataclass(eq=False)
class Network:
    """`nodes` may hold nodes that the output does not depend on."""

    nodes: list[Node] = field(default_factory=list)
    output: Output = field(init=False)
    classes: Sequence[str] = ()
    rounding: Literal["single", "double"] = "single"
    """How every node except a `Dense` one requantises."""

    @property
    def input(self) -> Node:
        return self.nodes[self.find_input()]

    @property
    def has_variables(self) -> bool:
        return any(isinstance(self.nodes[index], Variable) for index in self.list_live_nodes())

    def add_node(self, node: Node) -> References:
        """Append `node`, and return references to its elements."""
        check_shape(node.shape)
        if len(self.nodes) == MAX_NODES:
            raise InputError(f"the network exceeds the limit of {MAX_NODES} operations")
        self.nodes.append(node)
        return self.get_references(len(self.nodes) - 1)

    def get_references(self, node_index: int) -> References:
        references = np.empty(self.nodes[node_index].shape, REFERENCE)
        references["node"] = node_index
        references["index"].flat = np.arange(references.size)
        return references

    def get_source(self, references: References) -> Node:
        """One of the nodes that `references` refer to, which must share their quantization."""
        sources = [self.nodes[index] for index in list_sources(references)]
        if len({node.quantization for node in sources}) != 1:
            raise InputError("it reads a concatenation of tensors with different quantizations")
        return sources[0]

    def get_quantization(self, references: References) -> Quantization | None:
        return self.get_source(references).quantization

    def permute_node(self, node_index: int, order: IntArray) -> None:
        """Update every reference for a node that now holds its former element `order[k]` at k."""
        new_indices = np.argsort(order)

        def remap_references(references: References) -> References:
            result, is_selected = references.copy(), references["node"] == node_index
            result["index"][is_selected] = new_indices[references["index"][is_selected]]
            return result

        self.output = self.output._replace(logits=remap_references(self.output.logits))
        for node in self.nodes:
            node.inputs = tuple(map(remap_references, node.inputs))
            if isinstance(node, Variable) and node.update is not None:
                node.update = remap_references(node.update)

    def find_input(self) -> int:
        """The index of the input node that the output depends on."""
        indices = [i for i in self.list_live_nodes() if isinstance(self.nodes[i], Input)]
        if len(indices) != 1:
            raise InputError(f"the output must depend on 1 quantised input, got {len(indices)}")
        return indices[0]

    def list_live_nodes(self) -> list[int]:
        """The indices of the nodes that the output depends on, each after its inputs."""
        dependencies: dict[int, list[int]] = {}
        pending = list_sources(self.output.logits)
        while pending:
            if (index := pending.pop()) not in dependencies:
                node = self.nodes[index]
                dependencies[index] = list_sources(*node.inputs)
                pending += dependencies[index]
                if isinstance(node, Variable) and node.update is not None:
                    pending += list_sources(node.update)
        return list(TopologicalSorter(dependencies).static_order())


def list_sources(*arrays: References) -> list[int]:
    """The indices of the nodes that `arrays` refer to."""
    return sorted({int(n) for array in arrays for n in np.unique(array["node"]) if n >= 0})


def is_constant(value: NDArray[Any]) -> bool:
    return value.dtype != REFERENCE


def check_shape(shape: Sequence[int]) -> None:
    lengths = [int(length) for length in shape]
    if min(lengths, default=1) < 1 or math.prod(lengths) > MAX_TENSOR_ELEMENTS:
        raise InputError(
            f"a tensor must have 1 to {MAX_TENSOR_ELEMENTS} elements, got the shape {lengths}"
        )


def create_quantization(scale: float, zero_point: int) -> Quantization:
    if not 0 < scale < math.inf or not -128 <= zero_point <= 127:
        raise InputError(f"scale {scale:g} and zero point {zero_point} are invalid for int8")
    return Quantization(float(scale), int(zero_point))
