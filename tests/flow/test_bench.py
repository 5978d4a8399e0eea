"""The testbench must pass a correct block, and detect each kind of bug."""

import numpy as np
import pytest
from amaranth.hdl import Instance, Module, Signal, signed
from amaranth.lib import wiring

from kshw.errors import CheckError
from kshw.flow.simulation.bench import MismatchError, check_stream, open_bench
from kshw.hdl.streams import make_framed_signature

pytestmark = pytest.mark.slow

FRAMES = np.random.default_rng(0).integers(-128, 128, (30, 5))
SUMS = FRAMES.cumsum().reshape(FRAMES.shape)


class RunningSum(wiring.Component):
    def __init__(self, bug=None):
        self.bug = bug
        super().__init__(
            {
                "i": wiring.In(make_framed_signature(signed(8))),
                "o": wiring.Out(make_framed_signature(signed(16))),
            }
        )

    def elaborate(self, platform):
        m = Module()
        i, o, bug = self.i, self.o, self.bug
        total = Signal(signed(16), reset_less=bug == "no reset")
        m.d.comb += [o.payload.data.eq(total), i.ready.eq(o.ready | ~o.valid)]
        with m.If(o.ready | (bug == "drops valid")):
            m.d.sync += o.valid.eq(o.valid & (bug == "extra output"))
        with m.If(i.valid & i.ready):
            m.d.sync += [
                total.eq(total + i.payload.data),
                o.payload.last.eq(i.payload.last & (bug != "no last")),
                o.valid.eq(bug != "no output"),
            ]
        if bug == "unstable payload":
            m.d.comb += i.ready.eq(1)
        if bug == "undefined":
            undriven = Signal()
            m.submodules += Instance("SB_CARRY", o_CO=undriven)
            m.d.comb += o.payload.data[0].eq(undriven)
        return m


@pytest.mark.parametrize("netlist", [False, True])
def test_correct_block_passes(netlist):
    trace = check_stream(RunningSum(), FRAMES, SUMS, netlist=netlist)
    assert trace.outputs == SUMS.tolist()
    assert trace.sent_at == list(range(1, FRAMES.size + 1))
    assert trace.received_at == [cycle + 1 for cycle in trace.sent_at]


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("no reset", "output 0 is"),
        ("no last", "output 4 is .*'last': 0}, expected .*'last': 1"),
        ("drops valid", "o.valid fell"),
        ("unstable payload", "o.payload changed"),
        ("extra output", "more than the 150 outputs"),
        ("no output", "timeout after 150 of 150 inputs and 0 of 150"),
        ("undefined", "undefined"),
    ],
)
def test_injected_bug_is_detected(bug, message):
    with pytest.raises(CheckError, match=message):
        check_stream(RunningSum(bug), FRAMES, SUMS, timeout_cycles=200)


def test_mismatch_error_gives_first_index():
    incorrect_sums = SUMS.copy()
    incorrect_sums[3:] += 1
    with open_bench(RunningSum()) as bench:
        assert bench.run(FRAMES, SUMS.size).outputs == SUMS.tolist()
        with pytest.raises(MismatchError) as error:
            bench.check(FRAMES, incorrect_sums)
    assert (error.value.index, error.value.actual["data"]) == (15, SUMS[3, 0])


@pytest.mark.parametrize(
    "variables",
    [
        {"WAVES": "1", "GUI": "1", "SIM_CMD_PREFIX": "false", "SIM_CMD_SUFFIX": "--missing"},
        {"COCOTB_TEST_FILTER": "other", "COCOTB_LIST_TESTS": "1", "COCOTB_RESOLVE_X": "zeros"},
        {"GUI": "gtkwave", "GPI_USERS": "missing", "PYGPI_USERS": "missing", "RANDOM_SEED": "x"},
    ],
    ids=["runner", "regression", "startup"],
)
def test_cocotb_environment_variables_are_ignored(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with open_bench(RunningSum()) as bench:
        assert bench.run(FRAMES, SUMS.size).outputs == SUMS.tolist()
