"""Address counters for a sweep over the array's cells."""

from amaranth.hdl import Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.counters import has_reached
from kshw.spec.adaptive_array import AdaptiveArrayConfig


def make_row_layout(config: AdaptiveArrayConfig) -> data.StructLayout:
    """A row as its group and its index in that group. Group `config.group_count` means no row."""
    return data.StructLayout(
        {"index": range(max(config.rows_per_group, 2)), "group": range(config.group_count + 1)}
    )


class AddressGenerator(wiring.Component):
    """The current cell's address, column and row. `row` does not count the offset row."""

    def __init__(self, config: AdaptiveArrayConfig) -> None:
        self._config = config
        ports = dict.fromkeys(("next_cell", "next_row", "restart"), In(1))
        ports |= dict.fromkeys(("last_column", "last_in_group", "last_group"), Out(1))
        ports |= {
            "address": Out(range(config.cell_count)),
            "column": Out(range(config.column_count)),
        }
        super().__init__(ports | {"row": Out(make_row_layout(config))})

    def elaborate(self, platform: object) -> Module:
        m, config, row = Module(), self._config, self.row
        m.d.comb += [
            self.last_column.eq(has_reached(self.column, config.column_count - 1)),
            self.last_in_group.eq(has_reached(row.index, config.rows_per_group - 1)),
            self.last_group.eq(has_reached(row.group, config.group_count - 1)),
        ]
        with m.If(self.next_cell):
            m.d.sync += self.address.eq(self.address + 1)
            m.d.sync += self.column.eq(Mux(self.last_column, 0, self.column + 1))
        with m.If(self.next_row):
            m.d.sync += row.index.eq(Mux(self.last_in_group, 0, row.index + 1))
            m.d.sync += row.group.eq(row.group + self.last_in_group)
        with m.If(self.restart):
            m.d.sync += [self.address.eq(0), row.eq(0)]
        return m
