import numpy as np
import pytest
from amaranth.hdl import Module, Signal
from amaranth.lib import wiring

from kshw.compiler.resources.frontend import estimate_frontend_resources
from kshw.flow.simulation.bench import check_stream, open_bench
from kshw.flow.tools.sizing import measure_size
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.hdl.axi.stream import AxiBlock
from kshw.hdl.frontend import Analyser
from kshw.spec.family import ICE40, ICE40_HX, PORTABLE
from tests.signals import generate_impulse, generate_noise, generate_worst_case_frames

pytestmark = pytest.mark.slow


class RateLimitedAnalyser(wiring.Component):
    """Passes one sample to `analyser` every 32 cycles."""

    def __init__(self, analyser):
        self._analyser = analyser
        super().__init__(analyser.signature)

    def elaborate(self, platform):
        m = Module()
        m.submodules.analyser = analyser = self._analyser
        divider = Signal(5)
        m.d.sync += divider.eq(divider + 1)
        m.d.comb += [
            analyser.i.payload.eq(self.i.payload),
            analyser.i.valid.eq(self.i.valid & divider.all()),
            self.i.ready.eq(analyser.i.ready & divider.all()),
        ]
        wiring.connect(m, analyser.o, wiring.flipped(self.o))
        return m


@pytest.mark.parametrize(
    ("hop", "sample_count", "family"), [(64, 512, ICE40), (1, 67, PORTABLE), (37, 138, ICE40_HX)]
)
def test_analyser_matches_golden(hop, sample_count, family):
    frontend = FrontEnd(8000, 64, hop)
    samples = generate_worst_case_frames(64).ravel()[:sample_count]
    expected = spectrogram(frontend, samples)
    check_stream(Analyser(frontend, family), samples, expected, family=family)


@pytest.mark.parametrize(
    ("size", "family"), [(128, ICE40_HX), (256, PORTABLE), (512, ICE40), (1024, PORTABLE)]
)
def test_worst_case_latency_matches_estimate(size, family):
    frontend = FrontEnd(8000, size, size)
    samples = generate_impulse(size) ^ generate_noise(size, 64) & 127
    with open_bench(Analyser(frontend, family), family=family) as bench:
        trace = bench.check(samples, spectrogram(frontend, samples), stall=0)
    cycles = trace.received_at[-1] - trace.sent_at[-1]
    assert cycles <= estimate_frontend_resources(frontend, family).cycles < 1.01 * cycles


@pytest.mark.parametrize("family", [ICE40, ICE40_HX])
def test_netlist_matches_golden(family):
    frontend, samples = FrontEnd(8000, 64, 64), generate_noise(64, 3000)
    with open_bench(Analyser(frontend, family), netlist=True, family=family) as bench:
        bench.check(samples, spectrogram(frontend, samples))


def test_input_stalls_only_when_frame_buffer_is_full():
    frontend, samples = FrontEnd(8000, 64, 32), generate_noise(160, 100)
    with open_bench(Analyser(frontend)) as bench:
        trace = bench.check(samples, spectrogram(frontend, samples), stall=0)
    assert np.flatnonzero(np.diff(trace.sent_at) > 1).tolist() == [127]


def test_reset_in_any_phase_clears_state():
    frontend = FrontEnd(8000, 64, 64)
    samples = np.r_[generate_noise(64, 300), generate_noise(63, 30000)]
    with open_bench(RateLimitedAnalyser(Analyser(frontend, ICE40)), family=ICE40) as bench:
        # The reset comes while the first frame is summed, windowed, transformed or unloaded.
        for transfer_count in 65, 80, 107, 118:
            bench.check(
                samples, spectrogram(frontend, samples), stall=0, reset_after=transfer_count
            )


@pytest.mark.parametrize(
    ("size", "hop", "family", "max_cells"),
    [(256, 128, ICE40, 599), (512, 160, ICE40_HX, 670)],
)
def test_resources_match_limit_and_estimate(size, hop, family, max_cells):
    frontend = FrontEnd(16_000, size, hop)
    measured = measure_size(AxiBlock(Analyser(frontend, family)), family)
    estimate = estimate_frontend_resources(frontend, family)
    assert measured.cells <= max_cells
    assert estimate.cells == pytest.approx(measured.cells, rel=0.08)
    assert (estimate.dsp, estimate.block_ram) == (measured.dsp, measured.block_ram)
