"""Drawings of a model's circuit and of its sorting networks."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from matplotlib.figure import Figure

from kshw.algebra import analysis
from kshw.algebra.expr import Expr, Kind, get_quantile_rank
from kshw.algebra.networks import Network, selection_network
from kshw.algebra.printer import Notation, format_number, to_text
from kshw.model import Model
from kshw.tensor.graph import BINS

MAX_GATE_COUNT = 30
MAX_WIRE_COUNT = 32
MAX_NETWORK_COUNT = 3
MAX_DEFINITION_COUNT = 60

Nodes = Mapping[Hashable, tuple[str, Sequence[Hashable]]]
"""Each node's text and its input nodes, in topological order."""


def draw_circuit(model: Model, notation: Notation) -> Figure:
    """The dataflow graph: of gates if the model is small, otherwise of its named definitions."""
    if not model.has_scalar_form:
        return _draw_layered_graph(_build_layer_nodes(model))
    if analysis.gate_count(*model.expressions.values()) <= MAX_GATE_COUNT:
        return _draw_layered_graph(_build_gate_nodes(model, notation))
    return _draw_layered_graph(_build_definition_nodes(model))


def draw_quantile_networks(model: Model) -> list[Figure]:
    if not model.has_scalar_form:
        return []
    parts = analysis.list_subexpressions(*model.expressions.values())
    shapes = dict.fromkeys(
        (len(e.args), get_quantile_rank(e)) for e in parts if e.kind is Kind.QUANTILE
    )
    small = [shape for shape in shapes if 1 < shape[0] <= MAX_WIRE_COUNT]
    return [_draw_network(selection_network(*shape)) for shape in small[:MAX_NETWORK_COUNT]]


def _draw_network(network: Network) -> Figure:
    """A filled dot is an output in use; an arrow points to the greater output."""
    last_columns = [0] * network.inputs
    positions = []
    for pair in network.comparators:
        crossed = range(min(pair), max(pair) + 1)
        positions.append(max(last_columns[wire] for wire in crossed) + 1)
        last_columns[crossed.start : crossed.stop] = [positions[-1]] * len(crossed)
    end = max(last_columns) + 1
    figure = Figure((min(2.5 + 0.25 * end, 9.5), 0.6 + 0.25 * network.inputs))
    axes = figure.add_subplot()
    axes.hlines(range(network.inputs), 0, end, color="0.6", linewidth=0.8)
    for x, pair, halves in zip(positions, network.comparators, network.used_outputs, strict=True):
        arrow = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 2}
        axes.annotate("", (x, pair[1]), (x, pair[0]), arrowprops=arrow)
        fills = ["black" if used else "white" for used in halves]
        axes.scatter([x, x], pair, s=18, c=fills, edgecolors="black", zorder=3)
    for wire in network.ranks:
        axes.text(end, wire, f" rank {wire}", va="center")
    axes.set_title(f"{network.inputs} inputs: {network.gates} gates, depth {network.depth}")
    axes.set_axis_off()
    return figure


def _build_gate_nodes(model: Model, notation: Notation) -> Nodes:
    nodes: dict[Hashable, tuple[str, Sequence[Hashable]]] = {}
    for expr in analysis.list_subexpressions(*model.expressions.values()):
        if all(arg.kind is Kind.BIN for arg in expr.args):
            nodes[expr] = (to_text(expr, notation=notation)[:44], ())
        else:
            inputs = dict.fromkeys(
                a.args[0] if _is_delayed_operand(a, expr) else a for a in expr.args
            )
            nodes[expr] = (_format_operator(expr, notation), list(inputs))
    nodes |= {name: (name, [expr]) for name, expr in model.expressions.items()}
    reachable: set[Hashable] = set(model.expressions)
    for key in reversed(nodes):
        reachable.update(nodes[key][1] if key in reachable else ())
    return {key: node for key, node in nodes.items() if key in reachable}


def _is_delayed_operand(arg: Expr, consumer: Expr) -> bool:
    """Whether `arg` is a delayed copy of another operand of `consumer`, as in a time window."""
    return arg.kind is Kind.DELAY and len(consumer.args) > 2 and arg.args[0] in consumer.args


def _format_operator(expr: Expr, notation: Notation) -> str:
    match expr.kind, expr.param:
        case Kind.SUM, (1, (1 | -1) as sign):
            return "sum" if sign > 0 else "difference"
        case Kind.MEAN, 0:
            return "mean"
        case ((Kind.DELAY | Kind.EVERY), count):
            return f"{expr.kind.value} {notation.format_steps(count, expr.args[0])}"
        case (Kind.SUM, _) | (_, None):
            is_temporal = any(_is_delayed_operand(arg, expr) for arg in expr.args)
            return expr.kind.value + " over time" * is_temporal
    return f"{expr.kind.value} {format_number(expr.param)}"


def _build_definition_nodes(model: Model) -> Nodes:
    definitions = {
        name: value if isinstance(value, tuple) else (value,)
        for name, value in list(model.scope.values.items())[:MAX_DEFINITION_COUNT]
    }
    definitions["[classifier]"] = tuple(model.expressions.values())
    defining_names: dict[Expr, str] = {}
    nodes = {}
    for name, exprs in definitions.items():
        reached = analysis.list_subexpressions(*exprs, stop=defining_names.__contains__)
        inputs = dict.fromkeys(defining_names[part] for part in reached if part in defining_names)
        nodes[name] = (f"{name}\n{len(exprs)}" if len(exprs) > 1 else name, list(inputs))
        defining_names = dict.fromkeys(exprs, name) | defining_names
    return dict(nodes.items())


def _build_layer_nodes(model: Model) -> Nodes:
    graph = model.tensor_graph
    network_layers = graph.network.layers if graph.network else {}
    operations = {**graph.operations, **network_layers}
    nodes: dict[Hashable, tuple[str, Sequence[Hashable]]] = {BINS: (BINS, ())}
    for name in list(graph.shapes)[1 : MAX_DEFINITION_COUNT + 1]:
        inputs = [each for each in dict.fromkeys(operations[name].input_names) if each in nodes]
        nodes[name] = (f"{name}  {'x'.join(map(str, graph.shapes[name]))}", inputs)
    return nodes


def _draw_layered_graph(nodes: Nodes) -> Figure:
    """A top-down layered layout, with each node one row below its deepest input."""
    depths: dict[Hashable, int] = {}
    rows = defaultdict(list)
    for key, (_, inputs) in nodes.items():
        depths[key] = 1 + max((depths[source] for source in inputs), default=-1)
        rows[depths[key]].append(key)
    figure = Figure((9.5, 0.3 + 0.62 * len(rows)))
    axes = figure.add_subplot(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    box_style = {"boxstyle": "round,pad=0.35", "facecolor": "#eef3fa", "edgecolor": "0.4"}
    positions = {
        key: ((column + 0.5) / len(keys), depth)
        for depth, keys in rows.items()
        for column, key in enumerate(keys)
    }
    for key, (text, inputs) in nodes.items():
        axes.text(*positions[key], text, ha="center", va="center", bbox=box_style, in_layout=False)
        for source in inputs:
            # An edge that skips rows is curved, so that it does not appear to end in them.
            curvature = 0.35 * (depths[key] - depths[source] > 1)
            wire = {"arrowstyle": "->", "color": "0.45", "shrinkB": 16}
            wire["connectionstyle"] = f"arc3,rad={curvature}"
            axes.annotate("", positions[key], positions[source], arrowprops=wire, zorder=0)
    axes.set_axis_off()
    return figure
