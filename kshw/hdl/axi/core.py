"""The classifier as an IP core with AXI4-Stream data ports and AXI4-Lite registers."""

import zlib
from dataclasses import astuple, replace
from enum import IntEnum

from amaranth.hdl import Module, Mux, ResetInserter, Signal, Value, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In

from kshw.compiler.driver import compile_model
from kshw.compiler.load_image import get_image_words
from kshw.compiler.processor.program import ProcessorConfig
from kshw.errors import InputError
from kshw.graph.vector import Vector
from kshw.hdl.axi.lite import BUS, AxiLite
from kshw.hdl.axi.outputs import OutputPorts
from kshw.hdl.axi.program_loader import ImageFormat, ProgramLoader
from kshw.hdl.axi.stream import AxiStream, AxiTop
from kshw.hdl.core import CompiledCore
from kshw.hdl.write_ports import connect_write_ports
from kshw.model import Model
from kshw.spec.detector import get_class_capacity
from kshw.spec.digest import serialize_values
from kshw.spec.family import Family, FamilyLike, get_family

EVENT_LAYOUT = data.StructLayout({"step": 32, "label": 8})
OVERRUN_BITS = 16
STARTUP_CYCLES = 512
"""iCE40 block RAMs read zero for 3 us after configuration. This covers up to 170 MHz."""


class Register(IntEnum):
    HALT = 0x00
    OFFSET = 0x04
    HOLD = 0x08
    OVERRUNS = 0x0C
    PROGRAM = 0x10
    MACHINE = 0x14
    STATUS = 0x18


class AxiCore(AxiTop):
    """`Core` with samples or vectors on `s_axis`, margins on `m_axis` and events on `m_axis_event`.

    `control` adds the `Register`s on the AXI4-Lite port `s_axil`, and makes a folded core loadable.
    With `like`, the core has the processor configuration of that model's loadable core, so
    `program_image` can be loaded there. The exported data sheet specifies every port.
    """

    def __init__(
        self,
        model: Model,
        arch: str = "auto",
        family: FamilyLike = None,
        control: bool = False,
        like: Model | None = None,
    ) -> None:
        if like:
            _require_loadable(model, like, get_family(family))
            arch, control = "folded", True
        self._model, self.control, base_model = model, control, like or model
        compiled = compile_model(model, arch, get_family(family))
        is_loadable = control and compiled.arch == "folded" and not model.array
        if compiled.loads_weights and not is_loadable:
            raise InputError(
                "--family ice40 keeps int8 weights in SPRAM, which the bus must load: "
                "add --control, or omit --family to keep them in initialised block RAM"
            )
        config = _configure_processor(base_model, compiled.family) if is_loadable else None
        self.processor_config = config
        self.compiled = replace(
            compiled,
            processor_config=self.processor_config,
            min_class_capacity=len(base_model.classes),
        )
        self._core = core = CompiledCore(self.compiled, adjustable=control)
        self._outputs = OutputPorts(core.o.payload.shape(), EVENT_LAYOUT, control, is_loadable)
        input_range = model.source.value_range if isinstance(model.source, Vector) else None
        streams = [
            AxiStream.from_payload("s_axis", core.i.payload.shape(), input_range),
            AxiStream("m_axis", core.o.payload.margin.shape()),
            AxiStream("m_axis_event", unsigned(EVENT_LAYOUT.size)),
        ]
        bus = {f"s_axil_{name}": member for name, member in BUS.items()}
        super().__init__(streams, bus if control else {})

    @property
    def machine_id(self) -> int:
        """Equal for two loadable cores if each can run the other's program."""
        # Equal sources may differ in text: a file may give `low` as 0, 0.0 or -0.0.
        source = [float(value or 0) for value in astuple(self._model.source)]
        values = self.processor_config, source, self.compiled.class_capacity
        return zlib.crc32(serialize_values(values))

    @property
    def program_image(self) -> tuple[int, ...]:
        """The words that a driver writes to PROGRAM. Empty unless the core is loadable."""
        if not self.processor_config:
            return ()
        return self._image_format.encode_image(
            get_image_words(self.compiled.program, self.processor_config)
        )

    @property
    def abort_margin(self) -> int:
        """The margin that ends an `m_axis` packet which a program load has truncated."""
        return self._outputs.abort_margin

    @property
    def _image_format(self) -> ImageFormat:
        config = self.processor_config
        assert config
        return ImageFormat(
            config.instruction_bits, config.program_words, self.machine_id, config.weight_words
        )

    def elaborate(self, platform: object) -> Module:
        m = self.create_clocked_module()
        m.submodules.outputs = outputs = self._outputs
        startup_count = Signal(range(STARTUP_CYCLES + 1), reset_less=True)
        in_reset, starting_up = Signal(init=1), ~startup_count[-1]
        with m.If(starting_up):
            m.d.sync += startup_count.eq(startup_count + 1)

        datapath = Module()
        datapath.submodules.core = self._core
        m.submodules.datapath = ResetInserter(in_reset)(datapath)
        self._connect_input(datapath, in_reset | outputs.draining)
        wiring.connect(m, self._core.o, outputs.i)
        m.d.comb += [
            self.m_axis_tdata.eq(outputs.margins.payload.data),
            self.m_axis_tlast.eq(outputs.margins.payload.last),
            self.m_axis_tvalid.eq(outputs.margins.valid),
            outputs.margins.ready.eq(self.m_axis_tready),
            self.m_axis_event_tdata.eq(outputs.events.payload),
            self.m_axis_event_tlast.eq(1),
            self.m_axis_event_tvalid.eq(outputs.events.valid),
            outputs.events.ready.eq(self.m_axis_event_tready),
        ]
        m.d.sync += in_reset.eq(starting_up | outputs.reset_request)
        if self.control:
            m.d.comb += outputs.core_in_reset.eq(in_reset)
            self._add_registers(m, datapath)
        return m

    def _connect_input(self, m: Module, blocked: Value) -> None:
        port, source = self._core.i, self._model.source
        (value,) = self.saturate_inputs()
        m.d.comb += [
            port.valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(port.ready & ~blocked),
        ]
        if isinstance(source, Vector):
            index = Signal(range(source.size))
            m.d.comb += [
                port.payload.data.eq(value),
                port.payload.last.eq(index == source.size - 1),
            ]
            with m.If(port.valid & port.ready):
                m.d.sync += index.eq(Mux(port.payload.last, 0, index + 1))
        else:
            m.d.comb += port.payload.eq(value)

    def _add_registers(self, m: Module, datapath: Module) -> None:
        """A halt resets the registers in `datapath`, and not those in `m`."""
        core, halted = self._core, self._outputs.halt
        m.submodules.bus = bus = AxiLite()
        for name, member in BUS.items():
            outer, inner = getattr(self, f"s_axil_{name}"), getattr(bus, name)
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)

        halt, offset, overrun_count = Signal(), Signal.like(core.offset), Signal(OVERRUN_BITS)
        # Like the program, the refractory period belongs to the model, so reset preserves it.
        hold = Signal.like(core.hold, reset_less=True)
        m.d.comb += [halted.eq(halt), core.hold.eq(hold)]
        bus.map_read(m, Register.HALT, halted)
        bus.map_read(m, Register.OFFSET, offset)
        bus.map_read(m, Register.HOLD, hold)
        bus.map_read(m, Register.OVERRUNS, overrun_count)
        halt_write = bus.map_write(m, Register.HALT)
        with m.If(halt_write):
            m.d.sync += halt.eq(bus.wdata)
        with m.If(bus.map_write(m, Register.OFFSET)):
            m.d.sync += offset.eq(bus.wdata)
        with m.If(bus.map_write(m, Register.HOLD, halted)):
            m.d.sync += hold.eq(bus.wdata)
        if self.processor_config:
            self._add_loader(m, bus, halt_write)

        started, was_stalled = Signal(), Signal()
        stalled = self.s_axis_tvalid & ~self.s_axis_tready
        with datapath.If(self.s_axis_tvalid & self.s_axis_tready):
            datapath.d.sync += started.eq(1)
        datapath.d.sync += was_stalled.eq(stalled)
        with datapath.If(started & stalled & ~was_stalled & ~overrun_count.all()):
            datapath.d.sync += overrun_count.eq(overrun_count + 1)
        # All margins of a step get the same offset.
        with m.If(~started | core.o.valid & core.o.ready & core.o.payload.last):
            m.d.sync += core.offset.eq(offset)

    def _add_loader(self, m: Module, bus: AxiLite, halt_write: Value) -> None:
        config, halted = self.processor_config, self._outputs.halt
        assert config
        m.submodules.loader = loader = ProgramLoader(
            self._image_format, config, starts_invalid=config.loads_weights(self.compiled.family)
        )
        connect_write_ports(m, loader, self._core)
        m.d.comb += [
            loader.data.eq(bus.wdata),
            loader.write.eq(bus.map_write(m, Register.PROGRAM, halted & loader.ready)),
            loader.rewind.eq(halt_write),
            self._outputs.abort.eq(loader.write),
        ]
        bus.map_read(m, Register.MACHINE, self.machine_id)
        bus.map_read(m, Register.STATUS, loader.program_invalid)
        with m.If(loader.program_invalid):
            m.d.comb += halted.eq(1)
            with m.If(halt_write & ~bus.wdata[0] & ~loader.image_ok):
                m.d.comb += bus.write_error.eq(1)


def _configure_processor(model: Model, family: Family) -> ProcessorConfig:
    return compile_model(model, "folded").program.config.with_spare_capacity(family)


def _require_loadable(model: Model, base_model: Model, family: Family) -> None:
    max_classes = get_class_capacity(len(base_model.classes), loadable=True)
    if model.array or base_model.array:
        reason = "an adaptive array is fixed at synthesis"
    elif model.source != base_model.source:
        reason = "their [frontend] or [input] differs"
    elif len(model.classes) > max_classes:
        reason = f"it has {len(model.classes)} classes, and the core supports {max_classes}"
    else:
        program = compile_model(model, "folded").program
        reason = _configure_processor(base_model, family).check_compatibility(program) or ""
    if reason:
        raise InputError(f"the model cannot be loaded into the core of the --like model: {reason}")
