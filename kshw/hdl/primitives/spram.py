"""The iCE40 UltraPlus single-port RAM, SB_SPRAM256KA."""

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Signal, Value

from kshw.spec.family import SPRAM_BITS, SPRAM_WORDS

SELECTED, ALL_NIBBLES = Const(1), Const(0b1111)


def add_spram(m: Module, address: Value, data: Value, write_enable: Value) -> Value:
    """Return the word at `address` one cycle later. Each 16 bits of `data` take one SPRAM."""
    offsets = range(0, len(data), SPRAM_BITS)
    return Cat(add_spram_block(m, address, data[offset:], write_enable) for offset in offsets)


def add_spram_block(
    m: Module,
    address: Value,
    data: Value,
    write_enable: Value,
    select: Value = SELECTED,
    nibble_mask: Value = ALL_NIBBLES,
) -> Signal:
    """One SPRAM. Without `select`, nothing is written and the output holds."""
    block_address = Signal(range(SPRAM_WORDS))
    write_data = Signal(SPRAM_BITS)
    read_data = Signal(SPRAM_BITS)
    m.d.comb += [block_address.eq(address), write_data.eq(data)]
    m.submodules += Instance(
        "SB_SPRAM256KA",
        i_CLOCK=ClockSignal(),
        i_ADDRESS=block_address,
        i_DATAIN=write_data,
        i_WREN=write_enable,
        i_MASKWREN=nibble_mask,
        i_CHIPSELECT=select,
        i_STANDBY=Const(0),
        i_SLEEP=Const(0),
        i_POWEROFF=Const(1),  # active low
        o_DATAOUT=read_data,
    )
    return read_data
