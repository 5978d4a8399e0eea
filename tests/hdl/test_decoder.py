from collections import Counter

import numpy as np
import pytest
from amaranth.lib.data import StructLayout

from kshw.compiler.resources.decoder import estimate_decoder_resources
from kshw.flow.simulation.bench import check_stream
from kshw.flow.tools.sizing import measure_size
from kshw.golden import decoder as golden
from kshw.hdl import decoder as hardware
from kshw.hdl.decision import make_result_layout
from kshw.hdl.decoder import PhraseDecoder
from kshw.sequence.automaton import compile_automaton
from kshw.spec.decoder import REPORT_BITS, TRACEBACK_DEPTH
from kshw.spec.family import ICE40
from tests.phrases import (
    LABELS,
    generate_random_steps,
    make_language,
    make_steps,
    make_steps_from_text,
)

pytestmark = pytest.mark.slow

RESULT = make_result_layout(12, len(LABELS))
TIMED = """/** @pause 0.2 @longest 0.22 @penalty 2 */
    public <s> = w [c] (/3/ b {long} | /1/ b {short} a)+;
    <w> = a {short} (b | c);"""
EXTREMES = np.array([[2047, -2048, 2047, 0], [-2048, 2047, -2048, -2048]]).repeat(15, axis=0)


def check_decoder(rules, margins, **options):
    automaton = compile_automaton(make_language(rules))
    steps = golden.PhraseDecoder(automaton).push(make_steps(margins))
    inputs, expected = [], []
    for step, (row, label, fired) in enumerate(zip(*(c.tolist() for c in steps[:3]), strict=True)):
        results = [{"margin": margin, "last": 0, "winner": 0, "fired": 0} for margin in row]
        results[-1] |= {"last": 1, "winner": label + 1, "fired": fired}
        inputs += results
        *first, last = (result | {"report": 0} for result in results)
        half = 1 << REPORT_BITS - 1
        values = (
            (value + half) % (2 * half) - half
            for report_step, value in steps.reports
            if report_step == step
        )
        report = last | {"last": 0, "report": 1}
        expected += [*first, *(report | {"margin": value} for value in values), last]
    trace = check_stream(PhraseDecoder(automaton, RESULT), inputs, expected, **options)
    return automaton, steps.reports, trace


def test_decoder_matches_golden_with_durations_weights_and_pauses():
    margins = np.concatenate(
        [
            generate_random_steps(3, 40, pause=24).margins,
            EXTREMES,
            make_steps_from_text("." * 24).margins,
        ]
    )
    _, reports, _ = check_decoder(TIMED, margins)
    assert len({report.step for report in reports}) > 2
    assert {report.value % 256 for report in reports} >= {0, 1, 3}


@pytest.mark.parametrize(
    "symbol_count, report_counts", [(128, [128]), (129, [130, 66]), (260, [130, 130, 130, 69])]
)
def test_sliding_window_tracebacks_meet_the_estimated_cycles(symbol_count, report_counts):
    margins = make_steps_from_text(
        ("ab" * 130)[: symbol_count - 1] + "." * 6 + "ab" + "." * 6
    ).margins
    rules = "/** @pause 0.05 @shortest 0 @penalty 0 */ public <s> = a b;"
    automaton, reports, trace = check_decoder(rules, margins)
    assert list(Counter(report.step for report in reports).values()) == [*report_counts, 3]
    assert (
        np.diff(trace.sent_at).max()
        <= estimate_decoder_resources(automaton, cycles_per_report=0).cycles
    )


def test_metric_normalization_and_pruning(monkeypatch):
    monkeypatch.setattr(hardware, "METRIC_BITS", 9)
    monkeypatch.setattr(hardware, "METRIC", StructLayout({"cost": 9, "reachable": 1}))
    monkeypatch.setattr(golden, "UNREACHABLE", 512)
    monkeypatch.setattr(golden, "NORMALIZATION_STEP", 256)
    margins = np.concatenate(
        [
            generate_random_steps(1, 220, max_length=3).margins,
            make_steps_from_text("." * 24).margins,
        ]
    )
    _, reports, _ = check_decoder(
        "/** @pause 0.2 @shortest 0 */ public <s> = a (b | c)+ d;", margins
    )
    assert len(reports) > TRACEBACK_DEPTH


def test_netlist_matches_golden_for_one_word():
    margins = make_steps_from_text("..aaa.dd.aaaa.......bbb..aa.......").margins
    rules = "/** @pause 0.05 */ public <s> = a;"
    _, reports, _ = check_decoder(rules, margins, netlist=True, family=ICE40)
    assert [report.value % 256 for report in reports].count(3) == 3


def test_resource_estimate_matches_synthesis():
    automaton = compile_automaton(make_language(TIMED))
    size = measure_size(PhraseDecoder(automaton, RESULT), ICE40)
    estimate = estimate_decoder_resources(automaton, 0)
    assert size.cells == pytest.approx(estimate.cells, rel=0.2)
    assert (size.dsp, size.block_ram) == (0, estimate.block_ram)
