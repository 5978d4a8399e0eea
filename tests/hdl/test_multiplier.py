import re

import numpy as np
import pytest
from amaranth.hdl import Module, Signal, signed
from amaranth.lib import data, stream, wiring

from kshw.flow.simulation.bench import StreamBench
from kshw.flow.tools.synthesis import to_netlist
from kshw.flow.tools.verilog import to_verilog
from kshw.hdl.primitives.mac16 import multiply_on_ice40
from kshw.spec.family import ICE40

VALUE_WIDTHS = (9, 17, 32, 40)


class Multipliers(wiring.Component):
    """Multiplies one value of each width by a common weight. Ignores backpressure."""

    def __init__(self):
        operands = {f"value{width}": signed(width) for width in VALUE_WIDTHS}
        products = {f"value{width}": signed(width + 16) for width in VALUE_WIDTHS}
        i = stream.Signature(data.StructLayout({**operands, "weight": signed(16)}))
        o = stream.Signature(data.StructLayout(products))
        super().__init__({"i": wiring.In(i), "o": wiring.Out(o)})

    def elaborate(self, platform):
        m = Module()
        valid = Signal()
        m.d.comb += self.i.ready.eq(1)
        m.d.sync += [valid.eq(self.i.valid), self.o.valid.eq(valid)]
        for name, _ in self.o.payload.shape():
            product = multiply_on_ice40(m, self.i.payload[name], self.i.payload.weight)
            m.d.comb += self.o.payload[name].eq(product)
        return m


def generate_operands(width, rng):
    """Boundary values of the operand and of its 16-bit slices, then random values."""
    limit = 1 << width - 1
    boundaries = [-limit, limit - 1, -1, 0, 0x7FFF % limit, 0x8000 % limit, 0xFFFF % limit]
    return boundaries + rng.integers(-limit, limit, 9).tolist()


@pytest.mark.slow
def test_ice40_netlist_is_exact_and_uses_only_signed_dsp_mode(tmp_path):
    rng, dut = np.random.default_rng(0), Multipliers()
    netlist = to_netlist(to_verilog(dut), ICE40)
    instances = re.findall(r"(?s)SB_MAC16 #\((.*?);", netlist)
    assert len(instances) == 1 + 2 + 2 + 3
    for instance in instances:
        assert re.findall(r"\.[AB]_SIGNED\(\d+'\w+?(\d)\)", instance) == ["1", "1"]

    columns = {f"value{width}": generate_operands(width, rng) for width in VALUE_WIDTHS}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    inputs = [row | {"weight": weight} for weight in generate_operands(16, rng) for row in rows]
    expected = [{name: item[name] * item["weight"] for name in columns} for item in inputs]
    trace = StreamBench(dut.signature, netlist, tmp_path).run(inputs, len(inputs), stall=0)
    assert trace.outputs == expected
