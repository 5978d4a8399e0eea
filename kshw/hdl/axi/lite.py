"""An AXI4-Lite slave for a few 32-bit registers."""

from amaranth.hdl import Module, Mux, Signal, Value, ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

ADDRESS_BITS = 5
OKAY, SLVERR = 0b00, 0b10

BUS = {
    "awaddr": In(ADDRESS_BITS),
    "awvalid": In(1),
    "awready": Out(1),
    "wdata": In(32),
    "wstrb": In(4),
    "wvalid": In(1),
    "wready": Out(1),
    "bresp": Out(2),
    "bvalid": Out(1),
    "bready": In(1),
    "araddr": In(ADDRESS_BITS),
    "arvalid": In(1),
    "arready": Out(1),
    "rdata": Out(32),
    "rresp": Out(2),
    "rvalid": Out(1),
    "rready": In(1),
}


class AxiLite(wiring.Component):
    """An AXI4-Lite slave whose registers are declared by `map_read` and `map_write`.

    An access to an unmapped address, a partial write, and a write during which the parent asserts
    `write_error` get SLVERR. No output depends combinationally on an input, as AXI requires.
    """

    def __init__(self) -> None:
        super().__init__(BUS | {"write_error": In(1)})
        self._read_data = Signal(32, name="read_data")
        self._readable, self._writable = Signal(name="readable"), Signal(name="writable")

    def map_read(self, m: Module, address: int, value: ValueLike) -> None:
        """Return `value` for reads of the byte `address`. `m` is the parent's module."""
        with m.If(self.araddr == address):
            m.d.comb += [self._readable.eq(1), self._read_data.eq(value)]

    def map_write(self, m: Module, address: int, enable: ValueLike = 1) -> Value:
        """Accept writes to the byte `address` while `enable`. Returns the strobe for `wdata`."""
        is_selected = (self.awaddr == address) & enable
        with m.If(is_selected):
            m.d.comb += self._writable.eq(1)
        return self.wready & self.wstrb.all() & is_selected

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write_ok = self._writable & self.wstrb.all() & ~self.write_error
        m.d.sync += self.wready.eq(self.awvalid & self.wvalid & ~self.bvalid & ~self.wready)
        m.d.comb += self.awready.eq(self.wready)
        with m.If(self.wready):
            m.d.sync += [self.bvalid.eq(1), self.bresp.eq(Mux(write_ok, OKAY, SLVERR))]
        with m.Elif(self.bready):
            m.d.sync += self.bvalid.eq(0)

        m.d.comb += self.arready.eq(~self.rvalid)
        with m.If(self.arvalid & self.arready):
            m.d.sync += [
                self.rvalid.eq(1),
                self.rdata.eq(self._read_data),
                self.rresp.eq(Mux(self._readable, OKAY, SLVERR)),
            ]
        with m.Elif(self.rready):
            m.d.sync += self.rvalid.eq(0)
        return m
