"""An 8N1 UART that transfers the words of `kshw.spec.protocol`.

Neither direction has a byte register: bits shift directly between the line and the word register.
"""

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.chip.flash_reader import BIT_STREAM
from kshw.hdl.chip.strobe import create_strobe_signature
from kshw.hdl.chip.words import CRC_ALGORITHM, REQUEST, create_word_layout
from kshw.hdl.counters import has_reached, increment_modulo
from kshw.spec import protocol

START, MARK_LAST, MARK_MORE, *PAYLOAD, STOP = SLOTS = range(10)
"""The ten bit periods of a byte."""


class WordReceiver(wiring.Component):
    """Deserializes the host's words from `rx`, at `clocks_per_bit` cycles per bit.

    `o.strobe` pulses in the middle of a word's last stop bit. `o.data` is already valid then, and
    stays valid during padding. At a CHECK word's strobe, `crc_ok` is the packet's CRC result.

    With `has_flash`, the words come from the port `flash` while that is active, through the same
    shift register and CRC. If `clocks_per_bit` is None, there is no UART.
    """

    def __init__(self, clocks_per_bit: int | None, has_flash: bool = False) -> None:
        self._clocks_per_bit, self._has_flash = clocks_per_bit, has_flash
        ports = {"rx": In(1, init=1), "o": Out(create_strobe_signature(REQUEST)), "crc_ok": Out(1)}
        super().__init__(ports | ({"flash": In(BIT_STREAM)} if has_flash else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bit, in_payload = Signal(), Signal()
        controls = Cat(bit, in_payload, self.o.invalidate, self.o.strobe)
        if self._clocks_per_bit:
            m.d.comb += controls.eq(self._build_uart(m, self._clocks_per_bit))
        if self._has_flash:
            flash = self.flash
            with m.If(flash.active if self._clocks_per_bit else 1):
                m.d.comb += controls.eq(Cat(flash.bit, flash.shift, flash.shift, flash.word_end))

        shifter = Signal(protocol.REQUEST_BITS, reset_less=True)
        with m.If(self.o.invalidate):
            m.d.sync += shifter.eq(Cat(shifter[1:], bit))
        m.d.comb += self.o.data.eq(shifter)

        crc = CRC_ALGORITHM(data_width=1).create()
        packet_end = self.o.strobe & (self.o.data.tag == protocol.Request.CHECK)
        m.submodules.crc = ResetInserter(packet_end)(crc)
        m.d.comb += [
            crc.data.eq(bit & in_payload),
            crc.valid.eq(self.o.invalidate | self.o.strobe),
            self.crc_ok.eq(crc.match_detected),
        ]
        return m

    def _build_uart(self, m: Module, clocks_per_bit: int) -> Value:
        """Return the line's level, whether it is payload, and the bit and word strobes."""
        rx_low = Signal()
        m.submodules.synchronizer = cdc.FFSynchronizer(~self.rx, rx_low)

        phase = Signal(range(clocks_per_bit))
        slot = Signal(range(len(SLOTS)))
        sample_point = phase == (clocks_per_bit - 1) // 2
        idle = (slot == START) & ~rx_low
        m.d.sync += phase.eq(Mux(idle, 0, increment_modulo(phase, clocks_per_bit)))
        with m.If(sample_point & ~idle):
            m.d.sync += slot.eq(increment_modulo(slot, len(SLOTS)))

        is_last_byte, mark_valid = Signal(), Signal()
        with m.If(sample_point & (slot == MARK_LAST)):
            m.d.sync += is_last_byte.eq(~rx_low)
        with m.If(sample_point & (slot == MARK_MORE)):
            m.d.sync += mark_valid.eq(is_last_byte == rx_low)

        in_payload = slot.matches(*PAYLOAD)
        shift = sample_point & mark_valid & in_payload
        word_end = sample_point & mark_valid & is_last_byte & has_reached(slot, STOP)
        return Cat(~rx_low, in_payload, shift, word_end)


class WordTransmitter(wiring.Component):
    """Serializes words to `tx`, and inserts the CRC as the value of each CHECK word.

    Word periods run continuously, even when idle, and `i.ready` is high in the last cycle of each.
    A word is registered when it is accepted.
    """

    def __init__(self, clocks_per_bit: int, value_bits: int) -> None:
        self._clocks_per_bit = clocks_per_bit
        self._word_bytes = protocol.count_word_bytes(value_bits)
        word = create_word_layout(value_bits)
        super().__init__({"i": In(stream.Signature(word)), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        phase = Signal(range(self._clocks_per_bit))
        slot = Signal(range(len(SLOTS)))
        byte_index = Signal(range(self._word_bytes))
        bit_end = has_reached(phase, self._clocks_per_bit - 1)
        byte_end = bit_end & has_reached(slot, STOP)
        last_byte = has_reached(byte_index, self._word_bytes - 1)
        in_payload = slot.matches(*PAYLOAD)
        m.d.sync += phase.eq(increment_modulo(phase, self._clocks_per_bit))
        with m.If(bit_end):
            m.d.sync += slot.eq(increment_modulo(slot, len(SLOTS)))
        with m.If(byte_end):
            m.d.sync += byte_index.eq(increment_modulo(byte_index, self._word_bytes))
        m.d.comb += self.i.ready.eq(byte_end & last_byte)

        word = Value.cast(self.i.payload)
        shifter = Signal(len(word), reset_less=True)
        busy, sending_crc = Signal(), Signal()
        with m.If(self.i.ready):
            m.d.sync += [
                shifter.eq(word),
                busy.eq(self.i.valid),
                sending_crc.eq(self.i.payload.tag == protocol.Reply.CHECK),
            ]
        with m.Elif(bit_end & in_payload):
            m.d.sync += shifter.eq(shifter.as_signed() >> 1)

        # Feeding the CRC its own LSB shifts it out, and leaves it at zero for the next packet.
        m.submodules.crc = crc = CRC_ALGORITHM(data_width=1).create()
        in_tag = (byte_index == 0) & slot.matches(*PAYLOAD[: protocol.TAG_BITS])
        payload_bit = in_payload & Mux(sending_crc & ~in_tag, crc.crc[0], shifter[0])
        m.d.comb += [
            crc.data.eq(payload_bit),
            crc.valid.eq(busy & (bit_end & in_payload | self.i.ready)),
        ]

        mark_bit = Mux(last_byte, slot == MARK_LAST, slot == MARK_MORE)
        m.d.sync += self.tx.eq(~busy | mark_bit | payload_bit | has_reached(slot, STOP))
        return m
