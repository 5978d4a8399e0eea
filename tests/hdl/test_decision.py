import numpy as np
import pytest
from amaranth.sim import Simulator

from kshw.flow.simulation.bench import open_bench
from kshw.golden import decision as golden
from kshw.hdl.chip.indicators import Indicators
from kshw.hdl.decision import EventDetector
from kshw.spec.family import ICE40, PORTABLE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("class_count", "hold_steps", "family"),
    [(1, 0, PORTABLE), (4, 3, PORTABLE), (7, 1, ICE40), (2, 255, ICE40)],
)
def test_decisions_equal_the_golden_model(class_count, hold_steps, family):
    rng = np.random.default_rng(class_count)
    # Few values, for many ties, and runs of equal steps.
    margins = rng.choice([-128, -1, -1, -1, 0, 0, 1, 1, 127], (150, class_count)).repeat(2, axis=0)
    labels, fired = golden.EventDetector(hold_steps).push(margins)
    with open_bench(EventDetector(8, class_count, hold_steps, family)) as bench:
        outputs = bench.run(margins, margins.size, reset_after=7 * class_count + 1).outputs
    assert [item["margin"] for item in outputs] == margins.ravel().tolist()
    decisions = [(item["winner"] - 1, item["fired"]) for item in outputs if item["last"]]
    assert decisions == list(zip(labels, fired, strict=True))
    assert fired.sum() > 1


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [("none", [0, 0, 0, 0, 0, 0]), ("pulse", [0, 1, 0, 4, 2, 0]), ("latch", [0, 1, 1, 4, 2, 2])],
)
def test_pins_and_leds(outputs, expected):
    dut, actual = Indicators(2, 3, outputs), []

    async def run_testbench(ctx):
        for reported in (0, 1, 0, 3, 2, 0):
            ctx.set(dut.reported, reported)
            await ctx.tick()
            actual.append(ctx.get(dut.outputs))
            assert (ctx.get(dut.green), ctx.get(dut.red)) == (reported == 1, reported == 2)

    simulator = Simulator(dut)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run_testbench)
    simulator.run()
    assert actual == expected
