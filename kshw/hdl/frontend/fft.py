"""The real FFT with block floating point. kshw.graph.frontend.fft explains the method."""

from amaranth.hdl import Cat, Const, Module, Mux, ResetInserter, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend.fft import (
    GUARD_BITS,
    ROUNDING_OFFSET,
    TWIDDLE_BITS,
    UNSCALED_BITS,
    WORD_BITS,
    count_butterfly_passes,
    make_twiddle_table,
)
from kshw.hdl.frontend.fft_schedule import Schedule
from kshw.hdl.frontend.multiplier import MultiplyAdder, create_multiply_adder
from kshw.hdl.memories import create_block_ram
from kshw.hdl.streams import make_framed_signature
from kshw.spec.family import FamilyLike, get_family


class Fft(wiring.Component):
    """Transforms frames of `size` real samples, one frame at a time.

    `o` gives bins 0 to size / 2 in order, each as a real and then an imaginary part. A part times
    2**`exponent` approximates `numpy.fft.rfft`. `exponent` is constant within a frame.
    Samples and parts are signed 16-bit words; `exponent` is valid with `o.valid`.

    A frame takes size * (log2(size) + 2) + 9 cycles, its input and output included, with one
    multiplier and three memories: `size` words twice, and `size / 2` twiddles. For "ice40hx" there
    is no DSP, and all but the input is 16 times slower.
    """

    def __init__(self, size: int, family: FamilyLike = None) -> None:
        self._size, self._family = size, get_family(family)
        super().__init__(
            {
                "i": In(stream.Signature(signed(WORD_BITS))),
                "o": Out(make_framed_signature(signed(WORD_BITS))),
                "exponent": Out(range(count_butterfly_passes(size) + 2)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.mac = mac = create_multiply_adder(self._family)
        schedule = Schedule(self._size, mac.operand_lead_steps)
        # The last output resets the schedule, which discards the tasks issued after it.
        frame_done = Signal()
        m.submodules.schedule = ResetInserter(frame_done)(schedule)
        m.d.sync += frame_done.eq(self.o.valid & self.o.ready & self.o.payload.last)

        can_advance = mac.ready & (self.o.ready | ~schedule.total_is_output)
        m.d.comb += [
            schedule.step.eq(Mux(schedule.loading, self.i.valid, can_advance)),
            self.i.ready.eq(schedule.loading),
            self.o.valid.eq(schedule.total_is_output & mac.ready),
            self.o.payload.data.eq(mac.total >> GUARD_BITS),
            self.o.payload.last.eq(schedule.last),
        ]

        write_data = Signal(signed(WORD_BITS))
        a, b, twiddle = self._add_memories(m, schedule, write_data)
        m.d.comb += [mac.word.eq(b), mac.twiddle.eq(twiddle)]
        result = self._add_butterfly(m, schedule, mac, a)
        m.d.comb += write_data.eq(self._add_scaler(m, schedule, result, frame_done))
        return m

    def _add_memories(self, m: Module, schedule: Schedule, write_data: Value) -> list[Value]:
        """The words a and b, and the twiddle, each one step after its address."""
        table = make_twiddle_table(self._size).ravel().tolist()
        m.submodules.a = a = create_block_ram(signed(WORD_BITS), self._size)
        m.submodules.b = b = create_block_ram(signed(WORD_BITS), self._size)
        m.submodules.twiddles = rom = create_block_ram(TWIDDLE_BITS, len(table), table)
        for memory, is_selected in (a, ~schedule.write_b), (b, schedule.write_b):
            writer = memory.write_port()
            m.d.comb += [
                writer.addr.eq(schedule.write_address),
                writer.data.eq(write_data),
                writer.en.eq(schedule.write & is_selected),
            ]
        readers = [memory.read_port() for memory in (a, b, rom)]
        addresses = schedule.a_address, schedule.b_address, schedule.twiddle_address
        for reader, address in zip(readers, addresses, strict=True):
            m.d.comb += [reader.addr.eq(address), reader.en.eq(schedule.step)]
        return [reader.data for reader in readers]

    def _add_butterfly(self, m: Module, schedule: Schedule, mac: MultiplyAdder, a: Value) -> Value:
        """Alternating sums and differences, one bit wider than a word.

        The multiplier's adder forms sum = a + w b, and one subtractor gives 2 a - sum. A sample
        replaces 2 a while the sum is held at zero.
        """
        rounded_a = Cat(Const(ROUNDING_OFFSET, GUARD_BITS), a).as_signed()
        addend = Mux(schedule.add_a, rounded_a, 0) | Mux(schedule.add_total, mac.total, 0)
        m.d.comb += [
            mac.addend.eq(addend),
            mac.subtract.eq(schedule.subtract),
            mac.bypass.eq(schedule.loading),
            mac.en.eq(schedule.step),
        ]
        total = mac.total >> GUARD_BITS
        inverted_twice_a = Signal(signed(WORD_BITS + 1), reset_less=True)
        difference = Signal.like(inverted_twice_a)
        result = Signal.like(inverted_twice_a)
        # With t = 2 a: sum + ~t + 1 is sum - t, and ~(sum + ~t) is t - sum.
        conjugate = schedule.conjugate
        adder_output = total + inverted_twice_a + conjugate
        with m.If(schedule.step):
            m.d.sync += [
                inverted_twice_a.eq(~Mux(schedule.loading, self.i.payload, a << 1)),
                difference.eq(Mux(conjugate, adder_output, ~adder_output)),
                result.eq(Mux(schedule.keep_sum, total, difference)),
            ]
        return result

    def _add_scaler(self, m: Module, schedule: Schedule, result: Value, frame_done: Value) -> Value:
        """Halve a pass's results (round to odd) if the previous pass exceeded `UNSCALED_BITS`."""
        halve, has_large_word = Signal(init=1), Signal()
        scaled = Mux(halve, (result >> 1) | result[0], result)[:WORD_BITS]
        upper_bits = scaled[UNSCALED_BITS - 1 :]
        is_large = has_large_word | schedule.write & upper_bits.any() & ~upper_bits.all()
        with m.If(frame_done):
            m.d.sync += [halve.eq(1), has_large_word.eq(0), self.exponent.eq(0)]
        with m.Elif(schedule.step):
            m.d.sync += [
                self.exponent.eq(self.exponent + (schedule.count_scale & halve)),
                halve.eq(Mux(schedule.rescale, is_large, halve)),
                has_large_word.eq(is_large & ~schedule.rescale),
            ]
        return scaled
