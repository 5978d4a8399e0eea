"""The network unit's weight and activation memories: SPRAM on the UP5K, otherwise block RAM."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.network.configuration import NetworkConfig
from kshw.compiler.network.instructions import WORD_BITS
from kshw.hdl.memories import create_block_ram
from kshw.hdl.primitives.spram import add_spram_block
from kshw.hdl.processor.banked_memory import make_write_signature
from kshw.spec.family import SPRAM_WORDS

SPRAM_ADDRESS_BITS = (SPRAM_WORDS - 1).bit_length()


class WeightMemory(wiring.Component):
    """After a cycle with `en`, `row` is the row at `address`. It is undefined after a write.

    `load` addresses 16-bit words. SPRAM has no initial contents, so it ignores `init`.
    """

    def __init__(self, config: NetworkConfig, init: Sequence[int], spram: bool) -> None:
        self._row_words, self._init, self._spram = config.row_words, init, spram
        self._depth = config.weight_words // self._row_words
        super().__init__(
            {
                "address": In(range(self._depth)),
                "en": In(1),
                "row": Out(WORD_BITS * self._row_words),
                "load": In(make_write_signature(config.weight_words, WORD_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        column_bits = (self._row_words - 1).bit_length()
        address = Signal.like(self.address)
        m.d.comb += address.eq(Mux(self.load.en, self.load.addr[column_bits:], self.address))
        for column in range(self._row_words):
            write = self.load.en & (self.load.addr[:column_bits] == column)
            word = (
                self._build_sprams(m, address, write)
                if self._spram
                else self._build_block_ram(m, column, self.load.addr[column_bits:], write)
            )
            m.d.comb += self.row.word_select(column, WORD_BITS).eq(word)
        return m

    def _build_sprams(self, m: Module, address: Value, write: Value) -> Value:
        bank = address[SPRAM_ADDRESS_BITS:]
        read_bank = Signal(len(bank), reset_less=True)
        with m.If(self.en):
            m.d.sync += read_bank.eq(bank)
        select = self.en | self.load.en
        word, *other_words = (
            add_spram_block(m, address, self.load.data, write & (bank == index), select)
            for index in range(-(-self._depth // SPRAM_WORDS))
        )
        # With at most three banks, the bank index is one-hot above bank 0.
        result: Value = word
        for is_read, other_word in zip(read_bank, other_words, strict=True):
            result = Mux(is_read, other_word, result)
        return result

    def _build_block_ram(self, m: Module, column: int, load_address: Value, write: Value) -> Value:
        ram = create_block_ram(WORD_BITS, self._depth, self._init[column :: self._row_words])
        m.submodules[f"column{column}"] = ram
        writer, reader = ram.write_port(), ram.read_port()
        m.d.comb += [
            writer.addr.eq(load_address),
            writer.data.eq(self.load.data),
            writer.en.eq(write),
            reader.addr.eq(self.address),
            reader.en.eq(self.en),
        ]
        return reader.data


class ActivationMemory(wiring.Component):
    """`read` is the byte at `address` one cycle later, or undefined after a cycle with `write`."""

    def __init__(self, size: int, spram: bool) -> None:
        self._size, self._spram = size, spram
        super().__init__(
            {"address": In(range(size)), "write": In(1), "data": In(8), "read": Out(8)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if not self._spram:
            m.submodules.ram = ram = create_block_ram(8, self._size)
            writer, reader = ram.write_port(), ram.read_port()
            m.d.comb += [
                writer.addr.eq(self.address),
                writer.data.eq(self.data),
                writer.en.eq(self.write),
                reader.addr.eq(self.address),
                self.read.eq(reader.data),
            ]
        elif self._size <= SPRAM_WORDS:
            m.d.comb += self.read.eq(add_spram_block(m, self.address, self.data, self.write))
        else:
            is_high, was_high = self.address[-1], Signal(reset_less=True)
            mask = Cat(~is_high, ~is_high, is_high, is_high)
            word = add_spram_block(
                m, self.address, self.data.replicate(2), self.write, nibble_mask=mask
            )
            m.d.sync += was_high.eq(is_high)
            m.d.comb += self.read.eq(word.word_select(was_high, 8))
        return m
