"""Yosys `sat` proves, on the emitted Verilog, that each output is the input of its rank.

The solver's time grows steeply with size, so wide words are proved on few inputs, and many inputs
on narrow words.
"""

import pytest
from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw import algebra as ks
from kshw.flow.tools.toolchain import make_temporary_directory, run_yosys
from kshw.flow.tools.verilog import to_verilog
from kshw.graph.lower import lower_expressions
from kshw.graph.vector import Vector
from kshw.hdl.parallel.pipeline import Pipeline
from kshw.hdl.parallel.sorter import Median, SerialSorter, Sorter


def sort_bits(m, bits):
    """Sort `bits` in ascending order: all ones in the most significant positions."""
    ordered = Const(0, 0)
    for bit in bits:
        extended = Signal(len(ordered) + 1)
        m.d.comb += extended.eq(Cat(0, ordered) | Cat(ordered, 1) & -bit)
        ordered = extended
    return ordered


class RankProperty(wiring.Component):
    """`holds` if each output exceeds `threshold` exactly when the input of its rank did.

    If that is true for every threshold, the output equals that input.
    """

    def __init__(self, core, ranks):
        self.core, self.ranks = core, ranks
        layout = core.i.payload.shape()
        super().__init__(
            {"values": In(layout), "threshold": In(layout.elem_shape), "holds": Out(1)}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.core = core = self.core
        m.d.comb += [core.i.payload.eq(self.values), core.i.valid.eq(1), core.o.ready.eq(1)]

        above = sort_bits(m, [value > self.threshold for value in self.values])
        threshold = self.threshold
        for _ in range(core.latency):
            delayed = Signal.like(above), Signal.like(threshold)
            m.d.sync += [delayed[0].eq(above), delayed[1].eq(threshold)]
            above, threshold = delayed

        outputs = [Signal.like(threshold) for _ in self.ranks]
        m.d.comb += Cat(outputs).eq(Value.cast(core.o.payload))
        conditions = [(x > threshold) == above[r] for x, r in zip(outputs, self.ranks, strict=True)]
        m.d.comb += self.holds.eq(Cat(conditions).all())
        return m


class SerialRankProperty(wiring.Component):
    """The rank property for each `bits`-bit word that passes through a serial sorter."""

    def __init__(self, inputs, bits):
        self.core, self.bits = SerialSorter(inputs), bits
        self.cycles = self.core.latency + bits
        super().__init__({"i": In(inputs), "last": In(1), "threshold": In(bits), "holds": Out(1)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.core = core = self.core
        m.d.comb += [core.i.eq(self.i), core.i_last.eq(self.last)]

        def get_word(bit, delay, bits=self.bits):
            delay_line = Signal(delay + bits)
            m.d.sync += delay_line.eq(Cat(bit, delay_line))
            return Cat(bit, delay_line)[delay : delay + bits]

        above = sort_bits(m, [get_word(bit, core.latency) > self.threshold for bit in self.i])
        ordered = Cat(get_word(bit, 0) > self.threshold for bit in core.o) == above
        is_complete_word = get_word(self.last, core.latency, self.bits + 1) == 1 << self.bits | 1
        m.d.comb += self.holds.eq(~is_complete_word | ordered & core.o_last)
        return m


def prove_ranks(core, ranks):
    return prove_property(RankProperty(core, ranks), core.latency)


def prove_property(checker, cycles):
    """Prove `holds` after `cycles` cycles, for any initial state and any input sequence."""
    with make_temporary_directory() as directory:
        (directory / "checker.v").write_text(to_verilog(checker))
        log = run_yosys(
            [
                "read_verilog -defer -D NO_ICE40_DEFAULT_ASSIGNMENTS +/ice40/cells_sim.v",
                "read_verilog checker.v",
                "hierarchy -top kshw",
                "proc",
                "flatten -wb",
                "setattr -unset init",
                "opt -fast",
                f"sat -set rst 0 -seq {cycles + 1} -prove-skip {cycles} -prove holds 1",
            ],
            directory,
        )
    assert "SAT proof finished" in log
    return "no model found: SUCCESS!" in log


@pytest.mark.parametrize(
    ("inputs", "bits", "family"), [(2, 32, None), (2, 32, "ice40"), (6, 3, None), (16, 1, "ice40")]
)
@pytest.mark.slow
def test_sorter_ranks_are_proved(inputs, bits, family):
    assert prove_ranks(Sorter(inputs, bits, family), range(inputs))


@pytest.mark.parametrize(("inputs", "bits", "family"), [(7, 3, "ice40"), (16, 1, None)])
@pytest.mark.slow
def test_median_rank_is_proved(inputs, bits, family):
    assert prove_ranks(Median(inputs, bits, family), [(inputs - 1) // 2])


@pytest.mark.parametrize(("inputs", "bits", "family"), [(3, 10, "ice40"), (11, 3, None)])
@pytest.mark.slow
def test_signed_min_and_max_trees_are_proved(inputs, bits, family):
    source = Vector(inputs, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, step=1)
    graph = lower_expressions([ks.minimum(ks.s[0:inputs]), ks.maximum(ks.s[0:inputs])], source)
    assert prove_ranks(Pipeline(graph, family), [0, inputs - 1])


@pytest.mark.parametrize(("inputs", "bits"), [(2, 16), (6, 3)])
@pytest.mark.slow
def test_serial_sorter_ranks_are_proved(inputs, bits):
    checker = SerialRankProperty(inputs, bits)
    assert prove_property(checker, checker.cycles)


@pytest.mark.slow
def test_false_property_is_not_proved():
    checker = SerialRankProperty(3, 2)
    assert not prove_property(checker, checker.cycles - 1)
    assert not prove_ranks(Median(4, 3, "ice40"), [2])
