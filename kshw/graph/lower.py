"""Lowering of expressions to the scalar graph. All quantisation of formulas happens here."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kshw.algebra.analysis import compute_period, list_subexpressions
from kshw.algebra.expr import MAX_STEPS, Expr, Kind, get_quantile_rank
from kshw.errors import InputError
from kshw.graph.builder import MAX_BITS, Builder
from kshw.graph.nodes import Graph, NodeOperand, Op
from kshw.graph.prune import prune_graph
from kshw.graph.quantiles import select_quantile_networks
from kshw.graph.value_range import ValueRange
from kshw.graph.vector import Source

MAX_QUANTILE_ARGUMENTS = 1024
MAX_MEMORY_FRAMES = 65_536
MAX_STATE = 1_000_000


def lower_expressions(exprs: Sequence[Expr], source: Source) -> Graph:
    """Return the graph with one output for each expression, in units of `source.step`."""
    builder = Builder(source)
    return build_graph(builder, Lowering(builder, exprs).lower_all(exprs))


def build_graph(builder: Builder, outputs: Sequence[NodeOperand]) -> Graph:
    """Keep the nodes that `outputs` need, and check the limits on periods and delays."""
    graph = prune_graph(builder.source, builder.nodes, outputs)
    if graph.period > MAX_STEPS or graph.memory_frames > MAX_MEMORY_FRAMES:
        raise InputError(
            f"the model exceeds the limits of {MAX_STEPS} frames a step "
            f"and {MAX_MEMORY_FRAMES} frames of delay"
        )
    if sum(graph.history) > MAX_STATE:
        raise InputError(f"the model exceeds the limit of {MAX_STATE} delayed values")
    return graph


@dataclass
class _PendingSum:
    """A sum with a single use, which may still be merged into an enclosing sum."""

    terms: Counter[NodeOperand]
    constant: int
    period: int


_Value = NodeOperand | _PendingSum


class Lowering:
    """Adds the nodes of `roots` to `builder`, on demand.

    An expression in `bindings` is a leaf with the given node. The approximation of A_alpha depends
    on its operands' range, which `mean_ranges` records. A second lowering that is given that
    record computes the same integers, even if it infers narrower ranges.
    """

    def __init__(
        self,
        builder: Builder,
        roots: Sequence[Expr],
        mean_ranges: Mapping[Expr, ValueRange] = {},
        bindings: Mapping[Expr, NodeOperand] = {},
    ) -> None:
        self.builder = builder
        self.source = builder.source
        self.mean_ranges = dict(mean_ranges)
        self.values: dict[Expr, _Value] = dict(bindings)
        inner = [
            expr
            for expr in list_subexpressions(*roots, stop=bindings.__contains__)
            if expr not in bindings
        ]
        self.use_counts = Counter([*roots, *(arg for expr in inner for arg in expr.args)])
        self.ranks: dict[frozenset[tuple[Expr, int]], set[int]] = defaultdict(set)
        for expr in inner:
            if expr.kind is Kind.QUANTILE and 0 < get_quantile_rank(expr) < len(expr.args) - 1:
                self.ranks[_get_argument_multiset(expr)].add(get_quantile_rank(expr))

    def bind(self, expr: Expr, operand: NodeOperand) -> None:
        self.values[expr] = operand

    def lower_all(self, exprs: Sequence[Expr]) -> list[NodeOperand]:
        values = self.values
        for expr in list_subexpressions(*exprs, stop=values.__contains__):
            if expr not in values:
                values[expr] = self._lower_expr(expr, [values[arg] for arg in expr.args])
        return [self.materialize(values[expr]) for expr in exprs]

    def materialize(self, value: _Value) -> NodeOperand:
        if isinstance(value, _PendingSum):
            return self.builder.add_sum(value.terms, value.constant, value.period)
        return value

    def _lower_expr(self, expr: Expr, args: list[_Value]) -> _Value:
        periods = (
            arg.period if isinstance(arg, _PendingSum) else self.builder[arg].period for arg in args
        )
        period = compute_period(expr, periods)
        match expr.kind:
            case Kind.SUM:
                total = self._merge_sums(zip(expr.param, args, strict=True), period)
                return total if self.use_counts[expr] == 1 else self.materialize(total)
            case Kind.DIVIDE:
                return self._lower_average(args, expr.param, period)
            case Kind.MEAN if expr.param == 0:
                return self._lower_average(args, len(args), period)
        return self._lower_operator(expr, [self.materialize(arg) for arg in args], period)

    def _lower_operator(self, expr: Expr, operands: list[NodeOperand], period: int) -> NodeOperand:
        builder = self.builder
        match expr.kind:
            case Kind.BIN:
                if expr.param >= self.source.size:
                    raise InputError(
                        f"s[{expr.param}] is out of range: there are {self.source.size} bins"
                    )
                return builder.add_input(expr.param)
            case Kind.CONSTANT:
                value = min(max(expr.param / self.source.step, -(2**MAX_BITS)), 2**MAX_BITS)
                return builder.add_sum({}, round(value), 1)
            case Kind.MIN | Kind.MAX:
                return self._lower_min_max(expr, operands, period)
            case Kind.MEAN:
                return self._lower_mean(expr, operands, period)
            case Kind.QUANTILE:
                return self._lower_quantile(expr, operands, period)
            case Kind.DELAY:
                return NodeOperand(operands[0].node, operands[0].delay + expr.param)
            case Kind.EVERY:
                return builder.add_sample(operands[0], period)
            case Kind.SELECT:
                return builder.add_select(operands, period)
        gate, x = operands
        return builder.add_running(Op[expr.kind.name], gate, x, period)

    def _merge_sums(self, terms: Iterable[tuple[int, _Value]], period: int) -> _PendingSum:
        total = _PendingSum(Counter(), 0, period)
        for weight, value in terms:
            if not isinstance(value, _PendingSum) or abs(weight) != 1:
                total.terms[self.materialize(value)] += weight
                continue
            total.constant += weight * value.constant
            if weight == 1 and not total.terms:
                total.terms = value.terms  # not copied, so that a long chain takes linear time
            else:
                total.terms.update(
                    {operand: weight * inner for operand, inner in value.terms.items()}
                )
        return total

    def _lower_average(self, values: Sequence[_Value], divisor: int, period: int) -> NodeOperand:
        """Divide the sum of `values` by `divisor`, to the nearest LSB, with halves rounded up."""
        total = self._merge_sums(((1, value) for value in values), period)
        total.constant += divisor // 2
        return self.builder.add_division(self.materialize(total), divisor)

    def _lower_min_max(self, expr: Expr, operands: list[NodeOperand], period: int) -> NodeOperand:
        """A nested reduction over bins with no other use is flattened, which saves its unit."""
        op, flattened = Op[expr.kind.name], list[NodeOperand]()
        for arg, operand in zip(expr.args, operands, strict=True):
            node = self.builder[operand]
            is_single_use = (
                arg.kind is expr.kind and self.use_counts[arg] == 1 and not operand.delay
            )
            can_merge = (
                is_single_use and node.op is op and all(map(self.builder.is_input, node.operands))
            )
            flattened += node.operands if can_merge else [operand]
        return self.builder.add_min_max(op, flattened, period)

    def _lower_mean(self, expr: Expr, operands: list[NodeOperand], period: int) -> NodeOperand:
        alpha = expr.param * self.source.step
        low, high = self.mean_ranges.setdefault(expr, self.builder.get_covering_range(operands))
        # By Hoeffding's lemma, this bounds the distance from A_alpha to the plain mean.
        if abs(alpha) * (high - low) ** 2 / 8 <= 1:
            return self._lower_average(operands, len(operands), period)
        # And this bounds its distance to the minimum or maximum.
        if math.log(len(operands)) / abs(alpha) <= 1:
            return self.builder.add_min_max(Op.MAX if alpha > 0 else Op.MIN, operands, period)
        return self.builder.add_log_sum(alpha, operands, ValueRange(low, high), period)

    def _lower_quantile(self, expr: Expr, operands: list[NodeOperand], period: int) -> NodeOperand:
        target_rank = get_quantile_rank(expr)
        if target_rank in (0, len(operands) - 1):
            return self.builder.add_min_max(Op.MAX if target_rank else Op.MIN, operands, period)
        if len(operands) > MAX_QUANTILE_ARGUMENTS:
            raise InputError(
                f"a quantile takes at most {MAX_QUANTILE_ARGUMENTS} arguments, got {len(operands)}"
            )
        wires = sorted(operands)
        ranks = self.ranks[_get_argument_multiset(expr)]
        network = select_quantile_networks(len(operands), ranks)[target_rank]
        for low, high in network.comparators:
            pair = wires[low], wires[high]
            wires[low] = self.builder.add_min_max(Op.MIN, pair, period)
            wires[high] = self.builder.add_min_max(Op.MAX, pair, period)
        return wires[target_rank]


def _get_argument_multiset(expr: Expr) -> frozenset[tuple[Expr, int]]:
    return frozenset(Counter(expr.args).items())
