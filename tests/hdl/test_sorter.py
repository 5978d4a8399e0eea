# amaranth: UnusedElaboratable=no
import numpy as np
import pytest
from amaranth.hdl import EnableInserter, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.errors import InputError
from kshw.flow.simulation.bench import check_stream, open_bench
from kshw.flow.tools.sizing import measure_size
from kshw.hdl.parallel.sorter import Median, SerialSorter, Sorter
from kshw.hdl.streams import make_framed_signature
from kshw.spec.family import ICE40


def make_vectors(inputs, bits, count=40):
    """Random vectors. Half contain only extreme and adjacent values, to produce many ties."""
    rng = np.random.default_rng(inputs)
    max_value = (1 << bits) - 1
    uniform = rng.integers(max_value + 1, size=(count // 2, inputs))
    return np.vstack(
        [uniform, rng.choice([0, max_value // 2, max_value // 2 + 1, max_value], uniform.shape)]
    )


@pytest.mark.parametrize(("inputs", "bits", "family"), [(16, 8, "ice40"), (5, 33, None)])
@pytest.mark.slow
def test_sorter_sorts_one_vector_per_cycle(inputs, bits, family):
    sorter, values = Sorter(inputs, bits, family), make_vectors(inputs, bits)
    trace = check_stream(sorter, values, np.sort(values))
    assert set(np.diff(trace.sent_at)) == {1}
    assert set(np.subtract(trace.received_at, trace.sent_at)) == {sorter.latency}


@pytest.mark.parametrize(("inputs", "bits", "family"), [(16, 8, None), (9, 1, "ice40")])
@pytest.mark.slow
def test_median_outputs_lower_median(inputs, bits, family):
    values = make_vectors(inputs, bits)
    check_stream(Median(inputs, bits, family), values, np.sort(values)[:, (inputs - 1) // 2])


class SerialSorterAdapter(wiring.Component):
    """A stream wrapper that disables the serial sorter's clock between transfers."""

    def __init__(self, inputs):
        self.sorter = SerialSorter(inputs)
        super().__init__(
            {"i": In(make_framed_signature(inputs)), "o": Out(make_framed_signature(inputs))}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.sorter = EnableInserter(self.i.valid & self.o.ready)(self.sorter)
        m.d.comb += [
            self.sorter.i.eq(self.i.payload.data),
            self.sorter.i_last.eq(self.i.payload.last),
            self.o.payload.data.eq(self.sorter.o),
            self.o.payload.last.eq(self.sorter.o_last),
            self.o.valid.eq(self.i.valid),
            self.i.ready.eq(self.o.ready),
        ]
        return m


def to_bit_planes(values, bits):
    return [sum((int(x) >> b & 1) << k for k, x in enumerate(values)) for b in range(bits)][::-1]


@pytest.mark.slow
def test_serial_sorter_accepts_back_to_back_words_of_any_width():
    words = [(values, bits) for bits in (8, 1, 20) for values in make_vectors(16, bits, count=12)]
    core = SerialSorterAdapter(16)
    padding = [0] * core.sorter.latency
    expected = [to_bit_planes(sorted(values), bits) for values, bits in words]
    expected[0] = padding + expected[0]
    with open_bench(core) as bench:
        bench.check([*(to_bit_planes(*word) for word in words), padding], expected)


@pytest.mark.parametrize(
    ("core", "arguments", "cells"),
    [(Sorter, (16, 8, "ice40"), 1322), (Median, (16, 8, "ice40"), 831), (SerialSorter, (16,), 277)],
)
@pytest.mark.slow
def test_cell_count_is_within_baseline(core, arguments, cells):
    assert measure_size(core(*arguments), ICE40).cells <= 1.02 * cells


@pytest.mark.parametrize(("inputs", "bits"), [(1, 8), (129, 8), (8, 0), (8, 65)])
def test_out_of_range_sizes_are_rejected(inputs, bits):
    for core in (Sorter, Median):
        with pytest.raises(InputError, match="must be from"):
            core(inputs, bits)
