"""Reads the boot image from an SPI flash, once, at power-up."""

import math

from amaranth.hdl import Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.counters import has_reached, increment_count, increment_modulo
from kshw.spec.flash_image import (
    BOOT_IMAGE_ADDRESS,
    CLOCKS_PER_FLASH_WORD,
    WAKE_UP_SECONDS,
    FlashCommand,
)
from kshw.spec.protocol import REQUEST_BITS

FLASH_PORTS = {
    "flash_cs_n": Out(1, init=1),
    "flash_clk": Out(1),
    "flash_copi": Out(1),
    "flash_cipo": In(1),
}

BIT_STREAM = wiring.Signature(dict.fromkeys(("active", "bit", "shift", "word_end"), Out(1)))
"""While `active`, `shift` marks each `bit`. `word_end` pulses between two words' bits."""

SLOT_BYTES = REQUEST_BITS // 8
SLOT_COUNTER_BITS = 15


class FlashReader(wiring.Component):
    """Wakes the flash, streams the boot image to `o`, and returns the flash to deep power-down.

    SPI is in mode 0 at half the clock frequency, with registered outputs. Time is divided into
    slots of one 24-bit word. Reading stops when `stop` is high at `o.word_end`. `done` rises after
    the last command, and `heartbeat` then pulses every 1.6 million cycles.
    """

    def __init__(self, clock_hz: int) -> None:
        self._wait_slots = math.ceil(WAKE_UP_SECONDS * clock_hz / CLOCKS_PER_FLASH_WORD)
        super().__init__(
            FLASH_PORTS | {"o": Out(BIT_STREAM), "stop": In(1), "done": Out(1), "heartbeat": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The POWER_DOWN that the FPGA sends at the end of configuration must complete first.
        wake_slot = self._wait_slots
        address_slot = wake_slot + self._wait_slots + 1
        data_slot, power_down_slot = address_slot + 1, address_slot + 2
        commands = {
            (wake_slot, 0): FlashCommand.RELEASE_POWER_DOWN,
            (address_slot - 1, SLOT_BYTES - 1): FlashCommand.READ,
            **{
                (address_slot, index): byte
                for index, byte in enumerate(BOOT_IMAGE_ADDRESS.to_bytes(SLOT_BYTES))
            },
            (power_down_slot, 1): FlashCommand.POWER_DOWN,
        }

        phase, byte_index = Signal(4), Signal(range(SLOT_BYTES))
        is_high_phase, bit_index = phase[0], phase[1:]
        slot_count, stopped = Signal(SLOT_COUNTER_BITS), Signal()
        slot = slot_count[: power_down_slot.bit_length()]
        slot_end = phase.all() & has_reached(byte_index, SLOT_BYTES - 1)
        in_data = slot == data_slot
        m.d.sync += phase.eq(increment_count(phase))
        with m.If(phase.all()):
            m.d.sync += byte_index.eq(increment_modulo(byte_index, SLOT_BYTES))
        next_count = slot_count + 1
        with m.If(slot_end & (stopped | ~in_data)):
            m.d.sync += slot_count.eq(next_count)
        with m.If(slot_end & has_reached(slot, power_down_slot)):
            m.d.sync += self.done.eq(1)
        m.d.comb += self.heartbeat.eq(slot_end & next_count[-1])

        selected = Signal()
        m.d.comb += selected.eq(in_data)
        m.d.sync += self.flash_copi.eq(0)
        for (command_slot, command_byte), value in commands.items():
            with m.If((slot == command_slot) & (byte_index == command_byte)):
                m.d.comb += selected.eq(1)
                if value:
                    m.d.sync += self.flash_copi.eq(Const(value, 8)[::-1].bit_select(bit_index, 1))
        with m.If(self.done):
            m.d.comb += selected.eq(0)
            m.d.sync += self.flash_copi.eq(0)
        # CS rises a cycle after SCK falls, which gives it hold time.
        m.d.sync += [
            self.flash_cs_n.eq(~(selected | self.flash_clk)),
            self.flash_clk.eq(selected & is_high_phase),
        ]

        # CIPO is sampled as SCK falls, two cycles after the edge that changed it.
        sampling = Signal()
        m.d.sync += [
            sampling.eq(in_data & is_high_phase),
            self.o.word_end.eq(self.o.shift & (bit_index == 0) & (byte_index == 0)),
        ]
        with m.If(self.o.word_end & self.stop):
            m.d.sync += stopped.eq(1)
        m.d.comb += [
            self.o.active.eq(~stopped),
            self.o.bit.eq(self.flash_cipo),
            self.o.shift.eq(sampling & ~stopped),
        ]
        return m
