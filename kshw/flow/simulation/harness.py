"""A test harness that simulates a whole chip at its pins, with a microphone and a host UART."""

import os
import threading
import tty
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import ArrayLike

from kshw.compiler.compiled import CompiledChip
from kshw.compiler.load_image import create_boot_image
from kshw.errors import CheckError
from kshw.flow.live.protocol import Packet, PacketReader, encode_mode
from kshw.flow.simulation.simulator import RTL, Simulation, SimulatorBackend, compile_simulator
from kshw.sim.paths import SOURCE_DIRECTORY
from kshw.spec.chip import ChipSpec
from kshw.spec.flash_image import count_boot_cycles, join_flash_image
from kshw.spec.microphone import count_startup_frames
from kshw.spec.protocol import BITS_PER_BYTE, PADDING

PORTS = ("clk", "mic_clock", "mic_select", "mic_data", "rx", "tx", "green", "red")
AUDIO_QUEUE, FLASH_QUEUE = 1, 2
CYCLES_PER_POLL = 4096
PORT_BUFFER_BYTES = 4096
FAULT_MESSAGES = (
    "the microphone's clock or word select violates its data sheet",
    "UART framing error: no stop bit",
    "the flash received a command that it ignores: malformed, in deep power-down or while waking",
)


def add_harness(verilog: str, has_flash: bool = False) -> str:
    """Append module `harness`, which instantiates the chip `kshw`."""
    names = "microphone.v", "flash.v", "harness.v"
    models = ((SOURCE_DIRECTORY / name).read_text("utf-8") for name in names)
    return "\n".join([verilog, "`define HAS_FLASH" * has_flash, *models])


def get_harness_parameters(spec: ChipSpec) -> dict[str, int]:
    return {
        "CLOCK_HZ": spec.clock_hz,
        "CLOCKS_PER_BIT": spec.clocks_per_bit,
        "STARTUP_FRAMES": count_startup_frames(spec),
    }


def check_fault_flags(fault_flags: int) -> None:
    """Raise `CheckError` if a bit of the harness's `fault_flags` port is set."""
    for bit, message in enumerate(FAULT_MESSAGES):
        if fault_flags >> bit & 1:
            raise CheckError(message)


def read_steps(reader: PacketReader, received: bytes) -> list[Packet]:
    """Return the packets that complete a step. The simulated line is ideal, so errors raise."""
    packets = reader.push(received)
    if reader.rejected_count or any(packet.crc_error for packet in packets):
        raise CheckError("the simulated chip sent or received a corrupt packet")
    if any(packet.overruns for packet in packets):
        raise CheckError("the simulated chip dropped samples (overrun)")
    return [packet for packet in packets if packet.label is not None]


class SimulatedChip:
    """Compiles and powers up `verilog`, which is a `Chip` or `Top` built for `spec`.

    A chip with flash ports needs `flash_image`: the flash's contents from address 0, the rest being
    erased. A change to that attribute takes effect at the next `power_cycle`.
    """

    def __init__(
        self,
        verilog: str,
        spec: ChipSpec,
        backend: SimulatorBackend = RTL,
        flash_image: bytes | None = None,
    ) -> None:
        self.flash_image = flash_image
        design = add_harness(verilog, has_flash=flash_image is not None)
        self._library = compile_simulator(design, "harness", backend, get_harness_parameters(spec))
        self.power_cycle()

    def power_cycle(self) -> None:
        self._simulation = Simulation(self._library)
        self._simulation.enqueue_inputs(list(self.flash_image or b""), FLASH_QUEUE)

    def enqueue_samples(self, samples: ArrayLike) -> None:
        """Queue samples for the I2S microphone. When the queue is empty, it outputs silence."""
        self._simulation.enqueue_inputs(samples, AUDIO_QUEUE)

    @property
    def pending_input_count(self) -> int:
        """The number of queued microphone samples and UART bytes."""
        return self._simulation.count_pending(AUDIO_QUEUE) + self.pending_byte_count

    @property
    def pending_byte_count(self) -> int:
        """The number of queued bytes whose transmission to the chip has not started."""
        return self._simulation.count_pending()

    @property
    def leds(self) -> tuple[int, int]:
        """The pin levels of the green and the red LED."""
        return divmod(self._simulation.leds, 2)

    def exchange_bytes(self, rx_bytes: bytes, cycle_count: int) -> bytes:
        """Queue `rx_bytes` for the chip, run `cycle_count` cycles, and return the bytes it sent."""
        self._simulation.enqueue_inputs(list(rx_bytes))
        received = self._simulation.run_cycles(cycle_count)
        check_fault_flags(self._simulation.fault_flags)
        return received.astype(np.uint8).tobytes()


def create_simulated_chip(
    verilog: str, compiled: CompiledChip, backend: SimulatorBackend = RTL
) -> SimulatedChip:
    """Power up the `verilog` of `compiled`, with its boot image, if any, in the flash."""
    flash_image = join_flash_image(b"", create_boot_image(compiled.core))
    return SimulatedChip(verilog, compiled.spec, backend, flash_image or None)


def create_serial_audio_setup(compiled: CompiledChip) -> bytes:
    """Return the bytes that wait until the chip has booted, and then select audio by UART."""
    spec, padding_count = compiled.spec, 0
    if boot_image := create_boot_image(compiled.core):
        byte_cycles = BITS_PER_BYTE * spec.clocks_per_bit
        padding_count = count_boot_cycles(boot_image, spec.clock_hz) // byte_cycles
    return bytes([PADDING]) * padding_count + encode_mode(serial_audio=True)


@contextmanager
def open_virtual_port(chip: SimulatedChip) -> Iterator[str]:
    """Run `chip` in a thread behind a pseudo-terminal, and yield the terminal's device path.

    As on a real port, unread bytes are dropped. Leaving the context disconnects the port.
    """
    controller, terminal = os.openpty()
    tty.setraw(terminal)
    os.set_blocking(controller, False)
    disconnected = threading.Event()

    def forward_bytes() -> None:
        while not disconnected.is_set():
            rx_bytes = b""
            with suppress(BlockingIOError):
                rx_bytes = os.read(controller, PORT_BUFFER_BYTES - chip.pending_byte_count)
            received = chip.exchange_bytes(rx_bytes, CYCLES_PER_POLL)
            with suppress(BlockingIOError):
                os.write(controller, received)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(forward_bytes)
        try:
            yield os.ttyname(terminal)
        finally:
            disconnected.set()
            wait([future])
            os.close(controller)
            os.close(terminal)
        future.result()
