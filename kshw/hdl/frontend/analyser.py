"""The streaming front end: samples in, frames of log magnitudes out."""

from amaranth.hdl import Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend import FLOOR_LOG2, FrontEnd
from kshw.graph.frontend.tables import SAMPLE_BITS, UNITY_LOG2
from kshw.hdl.frontend.fft import Fft
from kshw.hdl.frontend.frame_buffer import FrameBuffer
from kshw.hdl.frontend.log_magnitude import LogMagnitude
from kshw.hdl.frontend.logarithm import PipelinedLogarithm, SerialLogarithm
from kshw.hdl.frontend.window import Window
from kshw.hdl.streams import make_framed_signature
from kshw.spec.family import FamilyLike, get_family


class Analyser(wiring.Component):
    """Frame buffer, window, FFT and log magnitude, bit-exact with kshw.golden.frontend.

    `i` takes signed 16-bit samples. `o` gives bins 0 to N/2 of each frame, in units of
    `frontend.step`. Samples are accepted even while `o` is stalled, until 2 N are buffered behind
    the frame in the FFT. kshw.compiler.resources.frontend gives resources and cycles per frame.
    """

    def __init__(self, frontend: FrontEnd, family: FamilyLike = None) -> None:
        self._frontend, self._family = frontend, get_family(family)
        super().__init__(
            {
                "i": In(stream.Signature(signed(SAMPLE_BITS))),
                "o": Out(make_framed_signature(signed(frontend.value_range.bits))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        size = self._frontend.fft_size
        m.submodules.frame_buffer = frame_buffer = FrameBuffer(
            size, self._frontend.hop, Window.PASS_COUNT
        )
        m.submodules.window = window = Window(size, self._frontend.window_size)
        m.submodules.fft = fft = Fft(size, self._family)
        # Without a DSP the FFT is slow enough to hide the latency of a serial logarithm.
        logarithm = PipelinedLogarithm() if self._family.has_dsp else SerialLogarithm()
        m.submodules.log_magnitude = log_magnitude = LogMagnitude(
            self._frontend.value_range, logarithm
        )
        wiring.connect(m, wiring.flipped(self.i), frame_buffer.i)
        wiring.connect(m, frame_buffer.o, window.i)
        wiring.connect(m, window.o, fft.i)
        wiring.connect(m, fft.o, log_magnitude.i)
        wiring.connect(m, log_magnitude.o, wiring.flipped(self.o))

        # The window may measure the next frame while this one is still in the FFT.
        window_exponent = Signal.like(log_magnitude.exponent, reset_less=True)
        with m.If(fft.i.valid & fft.i.ready):
            m.d.sync += window_exponent.eq(window.sign_bit + (1 - UNITY_LOG2 - FLOOR_LOG2))
        m.d.comb += log_magnitude.exponent.eq(window_exponent + fft.exponent)
        return m
