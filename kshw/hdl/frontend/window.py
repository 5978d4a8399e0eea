"""DC removal, the Hann window and normalisation."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend.fft import WORD_BITS
from kshw.graph.frontend.tables import SAMPLE_BITS, WINDOW_BITS, make_hann_window
from kshw.hdl.counters import increment_count
from kshw.hdl.memories import create_block_ram
from kshw.hdl.streams import make_framed_signature


class Window(wiring.Component):
    """Reads each frame three times: to find its mean, to find its bit width, and to window it.

    The mean is rounded to an integer. The width is that of the narrowest signed word that holds
    every `sample - mean`, from 1 to 17, and `sign_bit` is width - 1. `o` gives
    `(sample - mean) * hann >> width`, which uses the full 16 bits at any signal level.

    A bit-serial multiplier that stops at the sign bit performs that shift, so there is neither a
    DSP nor a barrel shifter. A frame takes size * (width + 3) cycles, and the table is
    size / 2 words of block RAM. A `window_size` below `size` changes only its contents.
    """

    PASS_COUNT = 3

    def __init__(self, size: int, window_size: int | None = None) -> None:
        self._size, self._window_size = size, window_size
        super().__init__(
            {
                "i": In(make_framed_signature(signed(SAMPLE_BITS))),
                "o": Out(stream.Signature(signed(WORD_BITS))),
                "sign_bit": Out(range(SAMPLE_BITS + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_transfer, last = self.i.valid & self.i.ready, self.i.payload.last
        pass_one_hot = Signal(self.PASS_COUNT, init=1)
        summing, measuring, windowing = pass_one_hot
        with m.If(is_transfer & last):
            m.d.sync += pass_one_hot.eq(pass_one_hot.rotate_left(1))

        # The last addition leaves the total inverted, so the subtractor needs no inverters.
        fraction_bits = self._size.bit_length() - 1
        total = Signal(signed(SAMPLE_BITS + fraction_bits), init=self._size // 2)
        with m.If(is_transfer & windowing & last):
            m.d.sync += total.eq(total.init)
        with m.Elif(is_transfer & summing):
            m.d.sync += total.eq((total + self.i.payload.data) ^ -last)

        mean = ~total[fraction_bits:].as_signed()
        centred = Signal(signed(SAMPLE_BITS + 1), reset_less=True)
        measure_valid, window_valid = Signal(), Signal()
        m.d.comb += self.i.ready.eq(~window_valid | self.o.valid & self.o.ready)
        with m.If(self.i.ready):
            m.d.sync += [
                centred.eq(self.i.payload.data - mean),
                measure_valid.eq(self.i.valid & measuring),
                window_valid.eq(self.i.valid & windowing),
            ]

        # The width settles during the first sample, whose weight is zero anyway.
        magnitude_bits = Signal(SAMPLE_BITS, reset_less=True)
        with m.If(is_transfer & summing):
            m.d.sync += magnitude_bits.eq(0)
        with m.Elif(measure_valid):
            m.d.sync += magnitude_bits.eq(magnitude_bits | centred ^ -centred[-1])
        m.d.sync += self.sign_bit.eq(0)
        for index, bit in enumerate(magnitude_bits):
            with m.If(bit):
                m.d.sync += self.sign_bit.eq(index + 1)

        self._add_serial_multiplier(
            m, centred, window_valid, *self._add_weight_rom(m, is_transfer, last)
        )
        return m

    def _add_weight_rom(self, m: Module, is_transfer: Value, last: Value) -> tuple[Value, Value]:
        """The weight of the last transferred sample minus 1, and whether to use zero instead.

        The ROM is read upwards, then downwards. The peak replaces the first weight, which is 0.
        """
        half = self._size // 2
        weights = (make_hann_window(self._size, self._window_size) - 1).tolist()
        weights[0] = weights[half]
        m.submodules.weights = table = create_block_ram(WINDOW_BITS, half, weights[:half])
        reader = table.read_port()
        rom_address = Signal(range(half + 1))
        past_peak, next_is_first, first = Signal(), Signal(), Signal()
        falling = past_peak | rom_address[-1]
        m.d.comb += [reader.addr.eq(rom_address), reader.en.eq(is_transfer)]
        with m.If(is_transfer):
            m.d.sync += [
                rom_address.eq(rom_address + Mux(falling, -1, 1)),
                past_peak.eq(falling & ~last),
                next_is_first.eq(last),
                first.eq(next_is_first),
            ]
        return reader.data, first

    def _add_serial_multiplier(
        self,
        m: Module,
        centred: Value,
        enable: Value,
        weight_minus_one: Value,
        is_zero_weight: Value,
    ) -> None:
        """Multiply by the sample's magnitude, and invert the product if the sample is negative.

        With no subtraction, each bit's adder, multiplexer and register share one cell. Inverting
        rounds down correctly if the magnitude's lowest 1 adds one less than the weight.
        """
        bit_index, past_lowest_one = Signal.like(self.sign_bit), Signal()
        bit = centred.as_unsigned().bit_select(bit_index, 1) & ~is_zero_weight
        negative = centred[-1] & ~is_zero_weight
        product = Signal(WINDOW_BITS)
        total = (Cat(1, product) + Cat(past_lowest_one | ~negative, weight_minus_one))[1:]
        m.d.comb += self.o.payload.eq(product ^ -negative)
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [x.eq(0) for x in (product, bit_index, past_lowest_one, self.o.valid)]
        with m.Elif(enable & ~self.o.valid):
            m.d.sync += [
                product.eq(Mux(bit ^ negative & past_lowest_one, total, product) >> 1),
                past_lowest_one.eq(past_lowest_one | bit),
                bit_index.eq(increment_count(bit_index)),
                self.o.valid.eq(bit_index == self.sign_bit),
            ]
