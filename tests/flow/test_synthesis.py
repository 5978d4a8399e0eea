import numpy as np
import pytest
from amaranth.hdl import Cat, Module
from amaranth.lib import memory, stream, wiring

from kshw.compiler.driver import compile_model
from kshw.errors import CheckError
from kshw.flow.simulation.bench import open_bench
from kshw.flow.tools.sizing import measure_fmax, measure_size
from kshw.flow.tools.synthesis import to_netlist
from kshw.hdl.backend import make_backend
from kshw.hdl.chip.uart import WordTransmitter
from kshw.spec.family import ICE40
from tests.chips import generate_random_chip

pytestmark = pytest.mark.slow

# Yosys 0.71 corrupts the first of these. The others use the block RAM's narrower modes.
SHAPES = [(256, 12), (512, 7), (1024, 4), (2048, 2)]
CONTENTS = [np.random.default_rng(0).integers(0, 1 << bits, depth) for depth, bits in SHAPES]


class Roms(wiring.Component):
    i: wiring.In(stream.Signature(11))
    o: wiring.Out(stream.Signature(25))

    def elaborate(self, platform):
        m, ports = Module(), []
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        for (depth, bits), content in zip(SHAPES, CONTENTS, strict=True):
            m.submodules += (rom := memory.Memory(shape=bits, depth=depth, init=content.tolist()))
            ports.append(port := rom.read_port())
            m.d.comb += [port.addr.eq(self.i.payload), port.en.eq(self.i.ready)]
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid)
        m.d.comb += self.o.payload.eq(Cat(port.data for port in ports))
        return m


def test_synthesis_preserves_block_rom_contents():
    shifts = np.cumsum([0, *(bits for _, bits in SHAPES)])
    expected = sum(
        np.resize(rom, 2048) << shift for rom, shift in zip(CONTENTS, shifts, strict=False)
    )
    with open_bench(Roms(), netlist=True, family=ICE40) as bench:
        bench.check(range(2048), expected, stall=0)


def test_measure_size_and_fmax():
    assert measure_size(Roms(), ICE40).block_ram == len(SHAPES)
    assert 24 < measure_fmax(WordTransmitter(4, 16), ICE40) < 200


def test_module_order_avoids_yosys_crash():
    backend = make_backend(compile_model(generate_random_chip(4005).model, "folded", ICE40))
    assert (backend.uses_spram, backend.config.word_bits) == (True, 19)
    assert measure_size(backend, ICE40).block_ram == 1


def test_tool_failure_reports_error_line():
    with pytest.raises(CheckError, match=r"yosys failed: .*syntax error"):
        to_netlist("module kshw(;", ICE40)
