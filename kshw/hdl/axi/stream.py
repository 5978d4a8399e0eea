"""AXI4-Stream port descriptions, and a wrapper that makes a stream block a top module."""

from dataclasses import dataclass, replace
from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, Mux, Shape, ShapeLike, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.value_range import ValueRange
from kshw.hdl.frontend import Analyser
from kshw.hdl.frontend.fft import Fft
from kshw.hdl.parallel.pipeline import CircuitPipeline


@dataclass(frozen=True)
class AxiStream:
    """A port whose `tdata` has `lane_count` values of `shape`, each extended to whole bytes.

    It is an input if `name` starts with "s_". An input saturates to `value_range`, if given.
    """

    name: str
    shape: Shape
    lane_count: int = 1
    user_bits: int = 0
    value_range: ValueRange | None = None

    @staticmethod
    def from_payload(
        name: str, payload: ShapeLike, value_range: ValueRange | None = None
    ) -> AxiStream:
        """The port for a stream of scalars, of arrays, or of framed scalars."""
        lane_count = 1
        if isinstance(payload, data.ArrayLayout):
            payload, lane_count = payload.elem_shape, payload.length
        elif isinstance(payload, data.StructLayout):
            payload = payload["data"].shape
        shape = Shape.cast(range(value_range.low, value_range.high + 1) if value_range else payload)
        return AxiStream(name, shape, lane_count, value_range=value_range)

    @property
    def is_input(self) -> bool:
        return self.name.startswith("s_")

    @property
    def tdata(self) -> data.ArrayLayout:
        lane_bits = max(8, -(-self.shape.width // 8) * 8)
        return data.ArrayLayout(Shape(lane_bits, self.shape.signed), self.lane_count)

    @property
    def members(self) -> dict[str, wiring.Member]:
        forward, backward = (In, Out) if self.is_input else (Out, In)
        members = {"tdata": forward(self.tdata.size), "tlast": forward(1)}
        if self.user_bits:
            members["tuser"] = forward(self.user_bits)
        members |= {"tvalid": forward(1), "tready": backward(1)}
        return {f"{self.name}_{signal}": member for signal, member in members.items()}


class AxiTop(wiring.Component):
    """A top module with `aclk`, a synchronous `aresetn`, and ports named as AXI tools expect."""

    def __init__(self, streams: list[AxiStream], other_ports: dict[str, wiring.Member]) -> None:
        self.streams = streams
        members = {"aclk": In(1), "aresetn": In(1)}
        for port in streams:
            members |= port.members
        super().__init__(members | other_ports)

    def create_clocked_module(self) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.d.comb += [domain.clk.eq(self.aclk), domain.rst.eq(~self.aresetn)]
        return m

    def saturate_inputs(self) -> list[Value]:
        """The saturated lanes of `s_axis`, which is the first of `streams`."""
        port = self.streams[0]
        values = list(port.tdata(self.s_axis_tdata))
        if port.value_range:
            low, high = port.value_range
            lane_shape = Shape.cast(port.tdata.elem_shape)
            lane_min = -(1 << lane_shape.width - 1) if lane_shape.signed else 0
            if low > lane_min:
                values = [Mux(value < low, low, value) for value in values]
            if high < lane_min + (1 << lane_shape.width) - 1:
                values = [Mux(value > high, high, value) for value in values]
        return values


class AxiBlock(AxiTop):
    """`block` between `s_axis` and `m_axis`. It adds no register to the data path.

    A pipeline forwards `tlast` with each vector. Other blocks count their input, ignore its
    `tlast`, and set `tlast` at the end of each output frame. The FFT's exponent is `tuser`.
    """

    def __init__(
        self, block: Fft | Analyser | CircuitPipeline, value_range: ValueRange | None = None
    ) -> None:
        self._block = block
        output = AxiStream.from_payload("m_axis", block.o.payload.shape())
        if isinstance(block, Fft):
            output = replace(output, user_bits=len(block.exponent))
        super().__init__(
            [AxiStream.from_payload("s_axis", block.i.payload.shape(), value_range), output], {}
        )

    def elaborate(self, platform: object) -> Module:
        m = self.create_clocked_module()
        m.submodules.block = block = self._block
        m.d.comb += [
            block.i.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(block.i.ready),
            self.m_axis_tvalid.eq(block.o.valid),
            block.o.ready.eq(self.m_axis_tready),
        ]
        if isinstance(block, CircuitPipeline):
            results = block.o.payload
            last_delay = Signal(block.latency, reset_less=True)
            with m.If(block.i.ready):
                m.d.sync += last_delay.eq(Cat(self.s_axis_tlast, last_delay))
            m.d.comb += self.m_axis_tlast.eq(Cat(self.s_axis_tlast, last_delay)[-1])
        else:
            results = block.o.payload.data
            m.d.comb += self.m_axis_tlast.eq(block.o.payload.last)
        if isinstance(block, Fft):
            m.d.comb += self.m_axis_tuser.eq(block.exponent)

        lanes = self.streams[1].tdata(self.m_axis_tdata)
        targets = [*_split_lanes(block.i.payload), *lanes]
        sources = [*self.saturate_inputs(), *_split_lanes(results)]
        m.d.comb += (target.eq(source) for target, source in zip(targets, sources, strict=True))
        return m


def _split_lanes(payload: Any) -> list[Value]:
    return list(payload) if isinstance(payload, data.View) else [payload]
