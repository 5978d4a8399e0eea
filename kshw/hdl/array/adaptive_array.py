"""The adaptive array's top level: memories and sequencer."""

from itertools import chain

from amaranth.hdl import Cat, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.array.address_generator import AddressGenerator
from kshw.hdl.array.cell import COLUMN, Cell
from kshw.hdl.array.winner_selector import WinnerSelector
from kshw.hdl.counters import has_reached
from kshw.hdl.memories import create_block_ram
from kshw.hdl.streams import make_framed_signature
from kshw.spec.adaptive_array import AUXILIARY_BITS, STATE_BITS, TARGET_BITS, AdaptiveArrayConfig


class AdaptiveArray(wiring.Component):
    """Bit-exact with `kshw.golden.array.AdaptiveArray`: one input per column, one margin per class.

    `i` carries signed `input_bits` values, and `o` signed margins as wide as `config.margin_range`.
    A cell takes two cycles: read, then compute. A step takes one sweep of the array, and a second
    if it adapts. Reset restores the trained targets, in one more sweep.
    """

    def __init__(self, config: AdaptiveArrayConfig, input_bits: int) -> None:
        self._config = config
        margin = signed(config.margin_range.bits)
        super().__init__(
            {
                "i": In(make_framed_signature(signed(input_bits))),
                "o": Out(make_framed_signature(margin)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        m.submodules.addresses = addresses = AddressGenerator(config)
        m.submodules.selector = selector = WinnerSelector(config)
        m.submodules.cell = cell = Cell(len(self.i.payload.data))
        targets = chain([0] * config.column_count, *config.rows)
        m.submodules.initial_targets = initial_targets = create_block_ram(
            signed(TARGET_BITS), config.cell_count, targets
        )
        m.submodules.states = states = create_block_ram(signed(STATE_BITS), config.cell_count)
        m.submodules.columns = columns = create_block_ram(COLUMN.size, config.column_count)
        initial_target = initial_targets.read_port()
        state, new_state = states.read_port(), states.write_port()
        column, new_column = columns.read_port(), columns.write_port()

        read_valid, distance = Signal(), Signal(range(config.max_distance + 1))
        m.d.sync += read_valid.eq(~addresses.next_cell)
        m.d.comb += [
            *(port.addr.eq(addresses.address) for port in (initial_target, state, new_state)),
            *(port.addr.eq(addresses.column) for port in (column, new_column)),
            cell.state.eq(state.data),
            cell.column.eq(column.data),
            cell.input.eq(self.i.payload.data),
            new_state.data.eq(cell.new_state),
            new_column.data.eq(cell.new_column),
            selector.distance.eq(distance),
            selector.row.eq(addresses.row),
            self.o.payload.data.eq(selector.margin),
            self.o.payload.last.eq(addresses.last_group),
        ]
        row_end = addresses.next_cell & addresses.last_column
        write_and_advance = Cat(addresses.next_cell, new_state.en, new_column.en)
        in_group = addresses.row.group == selector.winner.group
        winner_offset = addresses.row.index - selector.winner.index

        with m.FSM():
            with m.State("restore"):
                m.d.comb += [
                    new_state.data.eq(initial_target.data << AUXILIARY_BITS),
                    new_column.data.eq(0),
                    write_and_advance.eq(read_valid.replicate(3)),
                    addresses.restart.eq(
                        read_valid & has_reached(addresses.address, config.cell_count - 1)
                    ),
                ]
                with m.If(addresses.restart):
                    m.next = "subtract offsets"
            with m.State("subtract offsets"):
                input_transfer = read_valid & self.i.valid
                m.d.comb += [
                    cell.is_offset_cell.eq(1),
                    self.i.ready.eq(read_valid),
                    selector.clear.eq(1),
                ]
                m.d.comb += write_and_advance.eq(input_transfer.replicate(3))
                with m.If(row_end):
                    m.next = "match"
            with m.State("match"):
                m.d.comb += addresses.next_cell.eq(read_valid)
                with m.If(read_valid):
                    m.d.sync += distance.eq(distance + cell.distance)
                with m.If(row_end):
                    m.next = "end of row"
            with m.State("end of row"):
                m.d.comb += [
                    selector.row_end.eq(1),
                    addresses.next_row.eq(~addresses.last_in_group),
                ]
                m.d.sync += distance.eq(0)
                m.next = "match"
                with m.If(addresses.last_in_group):
                    m.next = "end of group"
            with m.State("end of group"):
                m.d.comb += self.o.valid.eq(addresses.row.group >= config.has_background)
                with m.If(self.o.ready | ~self.o.valid):
                    m.d.comb += [selector.group_end.eq(1), addresses.next_row.eq(1)]
                    m.next = "match"
                    with m.If(addresses.last_group):
                        m.next = "end of step"
            with m.State("end of step"):
                m.d.comb += [selector.step_end.eq(1), addresses.restart.eq(1)]
                m.d.sync += read_valid.eq(0)
                m.next = "subtract offsets"
                with m.If(selector.adapt_enable):
                    m.next = "skip offset row"
            with m.State("skip offset row"):
                m.d.comb += addresses.next_cell.eq(read_valid)
                with m.If(row_end):
                    m.next = "adapt"
            with m.State("adapt"):
                is_class = selector.winner.group >= config.has_background
                m.d.comb += [
                    cell.is_winner.eq(winner_offset == 0),
                    new_state.en.eq(read_valid & in_group & winner_offset.matches(-1, 0, 1)),
                    new_column.en.eq(read_valid & in_group & cell.is_winner & is_class),
                    addresses.next_cell.eq(read_valid),
                    addresses.next_row.eq(row_end),
                    addresses.restart.eq(row_end & addresses.last_in_group & in_group),
                ]
                with m.If(addresses.restart):
                    m.next = "subtract offsets"
        return m
