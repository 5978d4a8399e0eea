"""The top-level system: the core with its microphone, UART, LEDs and output pins."""

from amaranth.hdl import ClockDomain, ClockSignal, DomainRenamer, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.compiler.compiled import CompiledChip
from kshw.hdl.chip.commands import CommandDecoder, ProgramLoader
from kshw.hdl.chip.description import encode_descriptor
from kshw.hdl.chip.flash_reader import FLASH_PORTS, FlashReader
from kshw.hdl.chip.indicators import Indicators
from kshw.hdl.chip.microphone import Microphone
from kshw.hdl.chip.packet_encoder import PacketEncoder
from kshw.hdl.chip.strobe import StreamAdapter
from kshw.hdl.chip.uart import WordReceiver, WordTransmitter
from kshw.hdl.core import CompiledCore
from kshw.hdl.write_ports import connect_write_ports
from kshw.spec.chip import get_audio_frontend

in_core_domain = DomainRenamer("core")


class Chip(wiring.Component):
    """A complete classifier, from microphone pins to outputs. Ports that its spec omits stay idle.

    It needs no external reset. The core is held in reset until the microphone has started up or the
    host has selected serial audio; both take longer than the iCE40's block RAM initialization.
    `outputs` has one bit per class, and every other port is one pin.

    If the weights are in SPRAM, the chip also has `FLASH_PORTS`, and stays halted until it has
    loaded a valid image from the flash or the host. Without one, both LEDs are on, and the UART
    repeats a STATUS packet with `halted` set.
    """

    def __init__(self, compiled: CompiledChip) -> None:
        model, spec = compiled.core.model, compiled.spec
        self._compiled_core, self._spec = compiled.core, spec
        sample_rate = get_audio_frontend(model.graph).sample_rate
        self._microphone = None if spec.mic == "none" else Microphone(spec, sample_rate)
        self._core = CompiledCore(compiled.core)
        super().__init__(
            {
                "mic_clock": Out(1),
                "mic_select": Out(1),
                "mic_data": In(1),
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "green": Out(1),
                "red": Out(1),
                "outputs": Out(len(model.classes)),
                **(FLASH_PORTS if compiled.core.loads_weights else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.core = domain = ClockDomain(local=True)
        m.submodules.core = core = in_core_domain(self._core)
        m.submodules.samples = samples = in_core_domain(StreamAdapter(signed(16)))
        wiring.connect(m, samples.o, core.i)

        m.submodules.indicators = indicators = Indicators(
            core.reported.shape(), len(self.outputs), self._spec.outputs
        )
        m.d.comb += [
            indicators.reported.eq(core.reported),
            self.green.eq(indicators.green),
            self.red.eq(indicators.red),
            self.outputs.eq(indicators.outputs),
        ]

        running = Signal()
        m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(~running)]
        if microphone := self._microphone:
            m.submodules.microphone = microphone
            m.d.comb += [
                self.mic_clock.eq(microphone.clock),
                self.mic_select.eq(microphone.select),
                microphone.data.eq(self.mic_data),
            ]
            wiring.connect(m, microphone.o, samples.i)
        m.d.sync += running.eq(microphone.startup_done if microphone else 0)
        encoder = None
        if self._spec.serial == "none":
            m.d.comb += core.o.ready.eq(1)
        else:
            encoder = self._add_serial_port(m, samples, running)

        compiled, has_host = self._compiled_core, self._spec.serial == "full"
        if has_host or compiled.loads_weights:
            m.submodules.receiver = receiver = WordReceiver(
                self._spec.clocks_per_bit if has_host else None, compiled.loads_weights
            )
            if encoder and has_host:
                self._add_host_control(m, receiver, samples, running, encoder)
            if compiled.processor_config or compiled.loads_weights:
                self._add_loader(m, receiver, running, indicators, encoder)
        return m

    def _add_serial_port(self, m: Module, samples: StreamAdapter, running: Signal) -> PacketEncoder:
        core = self._core
        m.submodules.encoder = encoder = PacketEncoder(core.o.payload.shape())
        m.submodules.transmitter = transmitter = WordTransmitter(
            self._spec.clocks_per_bit, encoder.value_bits
        )
        wiring.connect(m, core.o, encoder.results)
        wiring.connect(m, encoder.o, transmitter.i)
        m.d.comb += [
            encoder.restart.eq(~running),
            encoder.overrun.eq(samples.overrun),
            self.tx.eq(transmitter.tx),
        ]
        return encoder

    def _add_host_control(
        self,
        m: Module,
        receiver: WordReceiver,
        samples: StreamAdapter,
        running: Signal,
        encoder: PacketEncoder,
    ) -> None:
        microphone = self._microphone
        descriptor = encode_descriptor(self._compiled_core, bool(microphone))
        m.submodules.commands = commands = CommandDecoder(descriptor)
        m.d.comb += [
            receiver.rx.eq(self.rx),
            commands.crc_ok.eq(receiver.crc_ok),
            encoder.crc_error.eq(commands.crc_error),
        ]
        wiring.connect(m, receiver.o, commands.i)
        wiring.connect(m, commands.answers, encoder.answers)

        with m.If(commands.mode.serial_audio):
            wiring.connect(m, commands.samples, samples.i)
            m.d.sync += running.eq(1)
        if microphone:
            m.submodules.monitor = monitor = StreamAdapter(signed(16))
            wiring.connect(m, monitor.o, encoder.samples)
            wiring.connect(m, microphone.o, monitor.i)
            m.d.comb += [
                monitor.i.strobe.eq(microphone.o.strobe & commands.mode.monitor),
                encoder.overrun.eq(samples.overrun | monitor.overrun),
            ]
        with m.If(commands.restart):
            m.d.sync += running.eq(0)

    def _add_loader(
        self,
        m: Module,
        receiver: WordReceiver,
        running: Signal,
        indicators: Indicators,
        encoder: PacketEncoder | None,
    ) -> None:
        compiled = self._compiled_core
        m.submodules.loader = loader = ProgramLoader(
            compiled.processor_config or compiled.program.config,
            compiled.model.hold_steps,
            starts_halted=compiled.loads_weights,
        )
        wiring.connect(m, receiver.o, loader.i)
        connect_write_ports(m, loader, self._core)
        m.d.comb += loader.crc_ok.eq(receiver.crc_ok)
        if compiled.processor_config:
            m.d.comb += self._core.hold.eq(loader.hold)
        if encoder:
            m.d.comb += encoder.halted.eq(loader.halted)
        with m.If(loader.halted):
            m.d.sync += running.eq(0)

        if compiled.loads_weights:
            m.submodules.flash = flash = FlashReader(self._spec.clock_hz)
            wiring.connect(m, flash.o, receiver.flash)
            for name, member in FLASH_PORTS.items():
                outer, inner = getattr(self, name), getattr(flash, name)
                m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
            m.d.comb += [
                flash.stop.eq(loader.is_final_word),
                indicators.error.eq(flash.done & loader.halted),
            ]
            if encoder:
                m.d.comb += encoder.send_status.eq(flash.heartbeat & loader.halted)
