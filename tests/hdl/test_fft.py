import numpy as np
import pytest
from amaranth.hdl import Module, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from kshw.flow.simulation.bench import check_stream, open_bench
from kshw.flow.tools.sizing import measure_fmax, measure_size
from kshw.golden.fft import compute_real_fft
from kshw.hdl.axi.stream import AxiBlock
from kshw.hdl.frontend.fft import Fft
from kshw.hdl.streams import make_framed_signature
from kshw.spec.family import ICE40, ICE40_HX, PORTABLE
from tests.signals import generate_worst_case_frames

pytestmark = pytest.mark.slow


class WithExponent(wiring.Component):
    """An FFT whose output stream carries the exponent too, as a left shift."""

    def __init__(self, fft):
        self._fft = fft
        super().__init__(
            {"i": fft.signature.members["i"], "o": Out(make_framed_signature(signed(28)))}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.fft = fft = self._fft
        wiring.connect(m, wiring.flipped(self.i), fft.i)
        m.d.comb += [
            self.o.payload.data.eq(fft.o.payload.data << fft.exponent),
            self.o.payload.last.eq(fft.o.payload.last),
            self.o.valid.eq(fft.o.valid),
            fft.o.ready.eq(self.o.ready),
        ]
        return m


def compute_expected_spectra(frames):
    mantissas, exponents = compute_real_fft(frames.T.copy())
    return (mantissas.astype(np.int64) << exponents).reshape(-1, len(frames)).T


@pytest.mark.parametrize(
    ("size", "family", "frame_count"), [(64, PORTABLE, 8), (128, ICE40, 8), (64, ICE40_HX, 3)]
)
def test_fft_matches_golden(size, family, frame_count):
    frames = generate_worst_case_frames(size)[:frame_count]
    check_stream(
        WithExponent(Fft(size, family)),
        frames.ravel(),
        compute_expected_spectra(frames),
        family=family,
    )


@pytest.mark.parametrize(("size", "family", "cycles"), [(256, ICE40, 2569), (64, PORTABLE, 521)])
def test_netlist_matches_golden_in_documented_cycles(size, family, cycles):
    frames = generate_worst_case_frames(size)[[0, 7]]
    with open_bench(WithExponent(Fft(size, family)), netlist=True, family=family) as bench:
        trace = bench.check(frames.ravel(), compute_expected_spectra(frames), stall=0)
    assert trace.sent_at[size] - trace.sent_at[0] == cycles


def test_resources_and_fmax():
    size = measure_size(AxiBlock(Fft(256, ICE40)), ICE40)
    assert size.cells <= 208
    assert (size.dsp, size.block_ram) == (1, 3)
    assert measure_fmax(Fft(256, ICE40), ICE40) >= 60
