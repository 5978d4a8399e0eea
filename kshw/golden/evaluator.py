"""The integer reference: evaluates a graph on a stream of frames."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.golden.layers import LayerEvaluator
from kshw.golden.network import NetworkEvaluator
from kshw.graph.nodes import Graph, Node, Op
from kshw.tensor.graph import BINS
from kshw.tensor.network import QuantizedNetwork
from kshw.tensor.operation import BlockFunction, IntArray, Operation
from kshw.tensor.passes.partition import Partition
from kshw.tensor.passes.scalarize import LayeredGraph

BLOCK_VALUES = 1 << 18
"""The approximate number of node values per block of frames, chosen to fit the CPU cache."""
NO_OPERATION = -1


class _Arrays(NamedTuple):
    """The graph as arrays. `first_operand` is each node's offset into the `operand_` arrays."""

    op: IntArray
    period: IntArray
    constant: IntArray
    history_length: IntArray  # the number of earlier values before a node's new ones
    origin: IntArray  # the memory offset of a node's new values
    first_operand: IntArray
    operand_node: IntArray
    operand_delay: IntArray
    operand_weight: IntArray
    curve: IntArray  # for each node: is_max, guard_bits, stride_bits, first knot, segment count
    knots: IntArray


class Evaluator:
    """Keeps the delay lines between calls, so a stream can be pushed in chunks of any length.

    If a layer has no scalar form, all layers are evaluated as tensors, between the scalar nodes.
    """

    def __init__(self, graph: Graph) -> None:
        self._partition = Partition(graph)
        if isinstance(graph, LayeredGraph) and not graph.has_scalar_form:
            self._partition = graph.partition
        graph = self._partition.graph
        self._tensor_indices = [
            index for index, node in enumerate(graph.nodes) if node.op in (Op.TENSOR, Op.ELEMENT)
        ]
        self.graph = graph
        self._block_size = int(np.clip(BLOCK_VALUES // len(graph.nodes), 64, 1024))
        self._arrays = _flatten_graph(graph, self._block_size)
        self._arrays.op[_list_unread_inputs(self._partition)] = NO_OPERATION
        self._outputs = self._arrays.origin[list(graph.outputs)]
        lengths = np.diff(self._arrays.origin - self._arrays.history_length)
        self._initial_memory = np.repeat(
            np.array([node.initial_value for node in graph.nodes]), lengths
        )
        self.reset()

    def reset(self) -> None:
        self._memory = self._initial_memory.copy()
        self._frame_count = 0
        self._layers = {
            name: self._create_layer(operation)
            for name, _, operation in self._partition.tensors
            if operation
        }

    def push(self, frames: NDArray[np.integer]) -> IntArray:
        """Map `(frame_count, source.size)` to `(step_count, output_count)`, both in LSB."""
        source, period = self.graph.source, self.graph.period
        if frames.ndim != 2 or frames.shape[1] != source.size:
            raise InputError(f"expected frames of {source.size} values, got shape {frames.shape}")
        steps = [np.empty((0, len(self._outputs)), np.int64)]
        for start in range(0, len(frames), self._block_size):
            block = np.ascontiguousarray(frames[start : start + self._block_size], np.int32)
            self._evaluate_block(block)
            count = (self._frame_count + len(block)) // period - self._frame_count // period
            steps.append(self._memory[np.arange(count)[:, None] + self._outputs])
            self._frame_count += len(block)
        return np.concatenate(steps)

    def _create_layer(self, operation: Operation) -> BlockFunction:
        if isinstance(operation, QuantizedNetwork):
            network = NetworkEvaluator(operation)
            return lambda inputs: network.push(inputs[0])
        initial_inputs = [self._partition.initial_values[name] for name in operation.input_names]
        return LayerEvaluator(operation, initial_inputs).push

    def _evaluate_block(self, frames: NDArray[np.int32]) -> None:
        arrays, memory, nodes = self._arrays, self._memory, self.graph.nodes
        counts = (
            self._frame_count + len(frames)
        ) // arrays.period - self._frame_count // arrays.period
        tensors: dict[int, IntArray] = {}
        start = 0
        for index in self._tensor_indices:
            if start < index:
                _evaluate_nodes(arrays, memory, frames, self._frame_count, counts, start, index)
            node, count, start = nodes[index], counts[index], index + 1
            if node.op is Op.TENSOR:
                tensors[index] = self._evaluate_tensor(node, count, tensors, frames)
            elif count:
                values = tensors[node.operands[0].node].reshape(count, -1)[:, node.constant]
                memory[arrays.origin[index] :][:count] = values
        _evaluate_nodes(arrays, memory, frames, self._frame_count, counts, start, len(nodes))
        _shift_delay_lines(arrays, memory, counts)

    def _evaluate_tensor(
        self, node: Node, count: int, tensors: dict[int, IntArray], frames: NDArray[np.int32]
    ) -> IntArray:
        """Return a TENSOR node's `count` new values. `tensors` holds earlier nodes' values."""
        name, _, operation = self._partition.tensors[node.constant]
        if operation:
            return self._layers[name]([tensors[operand.node] for operand in node.operands])
        if name == BINS:
            return frames.astype(np.int64)
        operands, delays = np.transpose(node.operands)
        return self._memory[np.arange(count)[:, None] + self._arrays.origin[operands] - delays]


def _list_unread_inputs(partition: Partition) -> list[int]:
    """The INPUT nodes that only layers read. Layers read the frames, so these need no values."""
    nodes, used = partition.graph.nodes, set(partition.graph.outputs)
    for node in nodes:
        if node.op is not Op.TENSOR or partition.tensors[node.constant].name != BINS:
            used.update(operand.node for operand in node.operands)
    return [index for index, node in enumerate(nodes) if node.op is Op.INPUT and index not in used]


def _flatten_graph(graph: Graph, block_size: int) -> _Arrays:
    nodes = graph.nodes
    history_length = [
        max(delay, node.is_running) for delay, node in zip(graph.history, nodes, strict=True)
    ]
    starts = np.cumsum(
        [0] + [k + block_size // n.period + 1 for k, n in zip(history_length, nodes, strict=True)]
    )
    knots: list[int] = []
    rows = {}
    for curve in graph.curves:
        rows[curve] = (
            curve.is_max,
            curve.guard_bits,
            curve.stride_bits,
            len(knots),
            len(curve.knots) - 1,
        )
        knots += curve.knots
    return _Arrays._make(
        np.array(column, np.int64)
        for column in (
            [node.op for node in nodes],
            [node.period for node in nodes],
            [node.constant for node in nodes],
            [*history_length, 0],
            starts + np.array([*history_length, 0]),
            np.cumsum([0] + [len(node.operands) for node in nodes]),
            [operand.node for node in nodes for operand in node.operands],
            [operand.delay for node in nodes for operand in node.operands],
            [weight for node in nodes for weight in node.weights or [0] * len(node.operands)],
            [rows[node.curve] if node.curve else (0,) * 5 for node in nodes],
            knots,
        )
    )


@njit(cache=True, nogil=True)
def _evaluate_nodes(
    graph: _Arrays,
    memory: IntArray,
    frames: NDArray[np.int32],
    elapsed: int,
    counts: IntArray,
    first_node: int,
    stop_node: int,
) -> None:
    """Compute `counts` new values for each node in turn, so that the inner loops run over time."""
    gathered = np.empty(len(frames), np.int64)
    gate = np.empty(len(frames), np.bool_)
    for node in range(first_node, stop_node):
        op, constant, count = graph.op[node], graph.constant[node], counts[node]
        origin, period = graph.origin[node], graph.period[node]
        out = memory[origin : origin + count]
        if op == Op.INPUT:
            for t in range(count):
                out[t] = frames[t, constant]
        elif op == Op.SUM:
            out[:] = constant
        for edge in range(graph.first_operand[node], graph.first_operand[node + 1]):
            operand, position = graph.operand_node[edge], edge - graph.first_operand[node]
            stride = period // graph.period[operand]
            first_update = (elapsed // period + 1) * stride - elapsed // graph.period[operand] - 1
            start = graph.origin[operand] + first_update - graph.operand_delay[edge]
            x = memory[start : start + count]
            if stride > 1:
                x = gathered
                for t in range(count):
                    x[t] = memory[start + t * stride]
            if op == Op.SUM:
                weight = graph.operand_weight[edge]
                for t in range(count):
                    out[t] += weight * x[t]
            elif op == Op.DIVIDE:
                for t in range(count):
                    out[t] = x[t] // constant
            elif op == Op.LOG_SUM:
                _accumulate_log_sum(out, x, position, graph.curve[node], graph.knots)
            elif op == Op.MIN:
                for t in range(count):
                    out[t] = min(out[t], x[t]) if position else x[t]
            elif op == Op.MAX:
                for t in range(count):
                    out[t] = max(out[t], x[t]) if position else x[t]
            elif position == 0:
                for t in range(count):
                    gate[t] = x[t] > 0
            elif op == Op.SELECT:
                for t in range(count):
                    out[t] = x[t] if position == 1 or not gate[t] else out[t]
            else:
                for t in range(count):
                    previous = memory[origin + t - 1] if gate[t] else x[t]
                    out[t] = max(previous, x[t]) if op == Op.RUNNING_MAX else min(previous, x[t])
        if op == Op.LOG_SUM:
            for t in range(count):
                out[t] = (out[t] >> graph.curve[node, 1]) + constant


@njit(cache=True, nogil=True)
def _shift_delay_lines(graph: _Arrays, memory: IntArray, counts: IntArray) -> None:
    for node in range(len(graph.op)):
        for index in range(graph.origin[node] - graph.history_length[node], graph.origin[node]):
            memory[index] = memory[index + counts[node]]


@njit(cache=True, nogil=True)
def _accumulate_log_sum(
    totals: IntArray, x: IntArray, position: int, curve: IntArray, knots: IntArray
) -> None:
    """One step of `MaxStarCurve.compute_log_sum`, for every time step."""
    is_max, guard, stride, first, segment_count = curve[0], curve[1], curve[2], curve[3], curve[4]
    for t in range(len(totals)):
        if position == 0:
            totals[t] = x[t] << guard
            continue
        difference = (totals[t] >> guard) - x[t]
        index = max(difference, ~difference)
        segment, offset = index >> stride, index & ((1 << stride) - 1)
        correction = 0
        if segment < segment_count:
            left, right = knots[first + segment], knots[first + segment + 1]
            correction = left - (((left - right) * offset + (1 << stride >> 1)) >> stride)
        if is_max:
            totals[t] = max(totals[t], x[t] << guard) + correction
        else:
            totals[t] = min(totals[t], x[t] << guard) - correction
