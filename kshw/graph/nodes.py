"""The scalar graph: integer nodes in topological order."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from kshw.graph.max_star import MaxStarCurve
from kshw.graph.value_range import ValueRange
from kshw.graph.vector import Source


class Op(IntEnum):
    """What a node computes from its operands `x`. No operation wraps or saturates."""

    INPUT = 0  # element `constant` of the frame
    SUM = 1  # constant + sum(weights[i] * x[i]); with no operands, a constant
    DIVIDE = 2  # x[0] // constant, rounding down
    MIN = 3
    MAX = 4
    LOG_SUM = 5  # the recurrence in `kshw.graph.max_star`, in operand order, plus constant
    SELECT = 6  # x[1] if x[0] > 0 else x[2]
    RUNNING_MIN = 7  # min(its own last value, x[1]) if x[0] > 0 else x[1]
    RUNNING_MAX = 8  # the same with max
    # These two occur only in a `kshw.tensor.passes.partition.Partition`.
    TENSOR = 9  # the tensor with the index `constant`
    ELEMENT = 10  # the element of the tensor x[0] at the flat index `constant`


class NodeOperand(NamedTuple):
    """An operand: the value that `node` had `delay` of its own updates ago."""

    node: int
    delay: int = 0


@dataclass(frozen=True)
class Node:
    """One operation.

    It updates on the frames `t` with `(t + 1) % period == 0`, and its period is a multiple of the
    periods of its `operands`. `value_range` holds every value that it can take.
    `initial_value` is the steady state for silence, which delays read before the first frame.
    """

    op: Op
    operands: tuple[NodeOperand, ...]
    value_range: ValueRange
    initial_value: int
    period: int = 1
    constant: int = 0
    weights: tuple[int, ...] = ()
    curve: MaxStarCurve | None = None

    @property
    def is_constant(self) -> bool:
        return self.op is Op.SUM and not self.operands

    @property
    def is_running(self) -> bool:
        return self.op in (Op.RUNNING_MIN, Op.RUNNING_MAX)


@dataclass(frozen=True, eq=False)
class Graph:
    """Maps frames from `source` to one value per output, once every `period` frames.

    Every node reaches an output, so the INPUT nodes are the support.
    """

    source: Source
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @property
    def output_count(self) -> int:
        return len(self.outputs)

    @cached_property
    def period(self) -> int:
        return math.lcm(*(self.nodes[output].period for output in self.outputs))

    @cached_property
    def output_range(self) -> ValueRange:
        return ValueRange.from_ranges(self.nodes[output].value_range for output in self.outputs)

    @cached_property
    def curves(self) -> tuple[MaxStarCurve, ...]:
        """The distinct log-sum-exp tables, in order of first use."""
        return tuple(dict.fromkeys(node.curve for node in self.nodes if node.curve))

    @cached_property
    def history(self) -> tuple[int, ...]:
        """For each node, the longest delay at which it is read."""
        max_delays = [0] * len(self.nodes)
        for node in self.nodes:
            for operand in node.operands:
                max_delays[operand.node] = max(max_delays[operand.node], operand.delay)
        return tuple(max_delays)

    @cached_property
    def memory_frames(self) -> int:
        """The number of later frames whose outputs an input affects, excluding running nodes."""
        receptive_fields: list[int] = []
        for node in self.nodes:
            lags = (
                receptive_fields[operand.node] + operand.delay * self.nodes[operand.node].period
                for operand in node.operands
            )
            receptive_fields.append(max(lags, default=0))
        return max(receptive_fields[output] for output in self.outputs)
