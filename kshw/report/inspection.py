"""The text and JSON reports of `kshw inspect`."""

import math
import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from kshw.algebra import analysis
from kshw.algebra.expr import Expr
from kshw.algebra.printer import Notation, format_number, to_text
from kshw.boards import Board
from kshw.compiler.driver import ARCHITECTURES, compile_for_board, compile_model
from kshw.compiler.network.configuration import NetworkProgram
from kshw.compiler.resources.array import estimate_array_resources
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.nodes import Op
from kshw.graph.vector import Source
from kshw.learn.budget import count_model_bytes, count_state_bytes
from kshw.model import Binary, Model
from kshw.report.layer_table import LayerCosts, describe_layers, format_layer_table
from kshw.spec.resources import ResourceEstimate
from kshw.tensor.passes.scalarize import LayeredGraph

DECIBELS_PER_NAT = 20 / math.log(10)
MAX_EXPANDED_OPERATORS = 120
"""A formula of more operators than this is shown by its named parts."""
MAX_LINE_LENGTH = 160


class _PhysicalNotation(Notation):
    """Hz, dB and ms."""

    def __init__(self, frontend: FrontEnd) -> None:
        self.frontend = frontend

    def format_bins(self, start: int, stop: int) -> str:
        low, high = (round(index * self.frontend.bin_hz) for index in (start, stop - 1))
        return f"{low} Hz" if low == high else f"{low}..{high} Hz"

    def format_constant(self, value: float) -> str:
        return f"{value * DECIBELS_PER_NAT:.1f} dB" if value else "0"

    def format_steps(self, count: int, of: Expr) -> str:
        frames = count * analysis.fold_expressions([of], analysis.compute_period)[of]
        return f"{frames * self.frontend.hop_seconds * 1000:.4g} ms"


def select_notation(source: Source) -> Notation:
    return _PhysicalNotation(source) if isinstance(source, FrontEnd) else Notation()


def describe_model(model: Model, board: Board) -> dict[str, Any]:
    """Return the JSON report. Costs are estimates, for the back end alone and for the chip."""
    source, properties = model.source, _analyze_formulas(model)
    support = properties["support"]
    report: dict[str, Any] = {
        "kind": model.classifier.kind,
        "classes": model.classes,
        "threshold": model.classifier.threshold,
        "formulas": dict(model.classifier.formulas),
        **properties,
        "backends": {},
    }
    if array := model.array:
        shape = {"rows": len(array.rows), "columns": array.column_count, "adapts": array.adapts}
        report["array"] = shape | {
            "cost": _serialize_cost(estimate_array_resources(array, board.family))
        }
    for arch in ARCHITECTURES:
        try:
            report["backends"][arch] = _serialize_cost(
                compile_model(model, arch, board.family).backend_resources
            )
        except InputError as error:
            if arch == "folded":
                report["compile_error"] = str(error)
    if "folded" in report["backends"]:
        report |= {"model_bytes": count_model_bytes(model), "state_bytes": count_state_bytes(model)}
        if network := compile_model(model, "folded", board.family).network:
            report["network"] = _serialize_network(network)
    if model.layers:
        costs = _measure_layers(model, "folded" in report["backends"])
        report["layers"] = describe_layers(model, costs)
    if isinstance(source, FrontEnd):
        report["support_hz"] = [
            [a * source.bin_hz, (b - 1) * source.bin_hz] for a, b in _find_consecutive_runs(support)
        ]
    if isinstance(source, FrontEnd) and report["backends"]:
        compiled = compile_for_board(model, board)
        checks = {
            "fits": compiled.resources.fits_within(board.capacity),
            "keeps_up": compiled.meets_real_time,
        }
        report["chip"] = (
            {"board": board.name, "arch": compiled.core.arch}
            | _serialize_cost(compiled.resources)
            | checks
        )
        if compiled.core.network:
            report["network"] = _serialize_network(compiled.core.network)
    return report


def format_model_summary(model: Model, board: Board) -> str:
    report = describe_model(model, board)
    notation = select_notation(model.source)
    support = ", ".join(
        notation.format_bins(*run) for run in _find_consecutive_runs(report["support"])
    )
    invariance = "yes" if report["volume_invariant"] else _format_volume_dependence(model)
    rows = [
        *(("About", line) for line in textwrap.wrap(model.about, 80)),
        ("Input", _format_input(model)),
        ("Classifier", _format_decision_rule(model, notation)),
        *(("Layers", line) for line in format_layer_table(report.get("layers", ()))),
        *(("Formula", line) for line in _format_formulas(model, notation, report["gates"])),
        ("Support", f"{support or 'nothing'} ({len(report['support'])} bins)"),
        ("Volume-invariant", invariance),
    ]
    if model.has_scalar_form:
        rows += [("Gates", report["gates"]), ("Depth", report["depth"])]
    if "model_bytes" in report:
        rows.append(("Size", "{model_bytes} bytes, and {state_bytes} of state".format(**report)))
    cost = "about {cells} cells, {dsp} DSP, {block_ram} block RAM, {cycles} clocks a frame"
    rows += [(f"Back end, {arch}", cost.format(**c)) for arch, c in report["backends"].items()]
    if network := report.get("network"):
        text = "{cycles_per_inference} more clocks an inference, with --lanes {lanes}"
        rows.append(("Network unit", text.format(**network)))
    if "compile_error" in report:
        rows.append(("Back end, folded", f"unsupported: {report['compile_error']}"))
    if array := report.get("array"):
        state = "adapting" if array["adapts"] else "frozen"
        shape = f"{array['rows']} rows of {array['columns']} cells, {state}"
        rows.append(("Array", f"{shape}: {cost.format(**array['cost'])}"))
    if chip := report.get("chip"):
        warnings = "" if chip["fits"] else "; does not fit"
        warnings += "" if chip["keeps_up"] else "; too slow for real time"
        rows.append(("Chip", f"{board.name}, {chip['arch']}: {cost.format(**chip)}{warnings}"))
    return "\n".join(
        f"{'' if position else name:<20}{value}"
        for name, group in groupby(rows, key=lambda row: row[0])
        for position, (_, value) in enumerate(group)
    )


def _serialize_cost(cost: ResourceEstimate) -> dict[str, int]:
    return {
        "cells": cost.cells,
        "dsp": cost.dsp,
        "block_ram": cost.block_ram,
        "cycles": cost.cycles,
    }


def _serialize_network(network: NetworkProgram) -> dict[str, int]:
    return {"lanes": network.config.lanes, "cycles_per_inference": network.cycles}


def _analyze_formulas(model: Model) -> dict[str, Any]:
    """Without a scalar form, gates and depth are None, and volume invariance is not proven."""
    if not model.has_scalar_form:
        assert isinstance(model.graph, LayeredGraph)
        nodes = model.graph.partition.graph.nodes
        support = sorted(node.constant for node in nodes if node.op is Op.INPUT)
        return {"support": support, "volume_invariant": False, "gates": None, "depth": None}
    roots = model.expressions.values()
    return {
        "support": analysis.support(*roots),
        "volume_invariant": analysis.is_volume_invariant(*roots),
        "gates": analysis.gate_count(*roots),
        "depth": analysis.depth(*roots),
    }


def _measure_layers(model: Model, is_compiled: bool) -> LayerCosts:
    """A layer's bytes include its delay line, and its cycles are per update.

    The result is empty if the processor cannot run the model. A layer that nothing reads costs 0.
    """
    costs: dict[str, tuple[int | None, int | None]] = {}
    if is_compiled:
        program = compile_model(model, "folded").program
        costs = dict.fromkeys(model.layers, (0, 0))
        for name, word_count, cycles in program.tensor_costs:
            costs[name] = math.ceil(word_count * program.config.instruction_bits / 8), cycles
    return costs


def _format_input(model: Model) -> str:
    source = model.source
    if not isinstance(source, FrontEnd):
        return (
            f"{source.size} values from {format_number(source.low)} to {format_number(source.high)}"
        )
    return (
        f"{source.sample_rate} Hz, frames of {source.fft_size} samples every {source.hop}, "
        f"a decision every {model.step_seconds * 1000:.4g} ms"
    )


def _format_decision_rule(model: Model, notation: Notation) -> str:
    classifier = model.classifier
    threshold = notation.format_constant(classifier.threshold)
    if not model.has_scalar_form:
        threshold = (
            f"{classifier.threshold:.6g} ({classifier.threshold / model.source.step:.6g} LSB)"
        )
    if not isinstance(classifier, Binary):
        return f"the highest score above {threshold}, of {', '.join(model.classes)}"
    sides = zip(model.classes, "<>", strict=False)
    decisions = ", ".join(f"{name} if f {side} {threshold}" for name, side in sides)
    return f"{classifier.kind}: {decisions}, otherwise undecided"


def _format_formulas(model: Model, notation: Notation, gates: int | None) -> Iterator[str]:
    """Yield each formula as written, then expanded in physical units if that is short."""
    for name, text in [*model.define.items(), *model.classifier.formulas.items()]:
        if isinstance(text, list | tuple):
            yield _truncate_line(f"{name}[0:{len(text)}] = {', '.join(text[:9])}")
        elif gates is None or gates > MAX_EXPANDED_OPERATORS:
            yield _truncate_line(f"{name} = {text}")
        else:
            yield f"{name} = {' '.join(str(text).split())}"
    if isinstance(notation, _PhysicalNotation) and model.has_scalar_form:
        sizes = analysis.fold_expressions(
            model.expressions.values(), lambda _, args: bool(args) + sum(args)
        )
        if sum(sizes[expr] for expr in model.expressions.values()) <= MAX_EXPANDED_OPERATORS:
            for name, expr in model.expressions.items():
                yield f"that is, {name} = {to_text(expr, notation=notation)}"


def _truncate_line(line: str) -> str:
    return textwrap.shorten(line[: 2 * MAX_LINE_LENGTH], MAX_LINE_LENGTH, placeholder=" ...")


def _format_volume_dependence(model: Model) -> str:
    if not model.has_scalar_form:
        return "not proven"
    degrees = [analysis.degree(expr) for expr in model.expressions.values()]
    return next((f"no (degree {degree})" for degree in degrees if degree), "not proven")


def _find_consecutive_runs(bins: list[int]) -> list[tuple[int, int]]:
    """Return the start and the stop of each run of consecutive bins."""
    present = set(bins)
    starts = [k for k in bins if k - 1 not in present]
    return list(zip(starts, [k + 1 for k in bins if k + 1 not in present], strict=True))
