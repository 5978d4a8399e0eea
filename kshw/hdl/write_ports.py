"""The write ports of a processor's memories, as the serial and the AXI loader drive them."""

from amaranth.hdl import Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from kshw.compiler.network.instructions import WORD_BITS
from kshw.compiler.processor.program import ProcessorConfig
from kshw.hdl.counters import has_reached
from kshw.hdl.processor.banked_memory import make_write_signature


def create_write_ports(config: ProcessorConfig) -> dict[str, wiring.Member]:
    """Return a loader's port `load` and, with a weight memory, `load_weights`."""
    ports = {"load": Out(make_write_signature(config.program_words, config.instruction_bits))}
    if config.weight_words:
        ports["load_weights"] = Out(make_write_signature(config.weight_words, WORD_BITS))
    return ports


def connect_write_ports(m: Module, loader: wiring.Component, core: wiring.Component) -> None:
    """Connect the write ports that `core` has. A fixed-function core has no `load`."""
    for name in ("load", "load_weights"):
        if name in core.signature.members:
            wiring.connect(m, getattr(loader, name), getattr(core, name))


def split_image_writes(
    m: Module,
    loader: wiring.Component,
    config: ProcessorConfig,
    address: Signal,
    write: Value,
    rewind: Value,
) -> Value:
    """Send the words of an image that follow a full program memory to `loader.load_weights`.

    Before this call, the loader increments `address` on `write`, clears it on `rewind`, and drives
    `load.addr` and `load.data`. `address` restarts at 0 for the weights, and the returned flag is
    high from then on. Words just beyond the weight memory, such as a trailer, are dropped.
    """
    load, load_weights, in_weights = loader.load, loader.load_weights, Signal()
    m.d.comb += [
        load.en.eq(write & ~in_weights),
        load_weights.addr.eq(address),
        load_weights.data.eq(load.data),
        load_weights.en.eq(write & in_weights & ~has_reached(address, config.weight_words)),
    ]
    with m.If(load.en & has_reached(address, config.program_words - 1)):
        m.d.sync += [in_weights.eq(1), address.eq(0)]
    with m.If(rewind):
        m.d.sync += in_weights.eq(0)
    return in_weights
