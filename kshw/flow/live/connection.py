"""The host's request and response exchange with a chip, over a serial port."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

import serial

from kshw.errors import CheckError, InputError
from kshw.flow.live.protocol import Packet, PacketReader, encode_mode, encode_packet, encode_query
from kshw.hdl.chip.description import DESCRIPTOR_BYTES, LAYOUTS, Descriptor

TIMEOUT_SECONDS = 1.0
"""The response timeout."""
POLL_SECONDS = 0.05
MAX_ATTEMPTS = 3
CHUNK_BYTES = 1024


class DisconnectedError(CheckError):
    """The serial port no longer exists."""


class ChipTimeoutError(CheckError):
    """The serial port is open, but an expected packet did not arrive."""


class SerialConnection:
    """Each request is tried up to `MAX_ATTEMPTS` times, to recover from lost or corrupt bytes."""

    def __init__(self, port: serial.Serial) -> None:
        self.name, self.baud = str(port.port), port.baudrate
        self._port = port
        self._reader = PacketReader()
        self._queue: list[Packet] = []
        self._status_addresses = cycle(range(DESCRIPTOR_BYTES))

    @property
    def rejected_count(self) -> int:
        """The number of corrupt packets received from the chip."""
        return self._reader.rejected_count

    def send_bytes(self, content: bytes) -> None:
        """Write `content`, reading between chunks so that the receive buffer does not overflow."""
        with self._detect_disconnect():
            for start in range(0, len(content), CHUNK_BYTES):
                self._port.write(content[start : start + CHUNK_BYTES])
                self._queue += self._reader.push(self._port.read(self._port.in_waiting))

    def read_packets(self, interval_seconds: float = 0.0) -> Iterator[Packet]:
        """Yield packets until none arrives within `interval_seconds` plus the response timeout."""
        while True:
            deadline = time.monotonic() + interval_seconds + TIMEOUT_SECONDS
            while not self._queue:
                if time.monotonic() > deadline:
                    return
                with self._detect_disconnect():
                    self._queue += self._reader.push(self._port.read(self._port.in_waiting or 1))
            yield self._queue.pop(0)

    def get_status(self) -> Packet:
        """Return the chip's status after all bytes sent so far. Earlier packets are discarded."""
        for _ in range(MAX_ATTEMPTS):
            # Each query uses a different address, so that a stale answer cannot match it.
            address = next(self._status_addresses)
            if answer := self._query_addresses([address]).get(address):
                return answer
        raise self._create_timeout_error()

    def restart_core(self, *, serial_audio: bool = False, monitor: bool = False) -> Packet:
        """Restart the core in the given mode, and return its status."""
        for _ in range(MAX_ATTEMPTS):
            self.send_bytes(encode_mode(serial_audio=serial_audio, monitor=monitor))
            if not (status := self.get_status()).crc_error:
                return status
        raise CheckError(f"{self.name}: setting the mode gave a CRC error {MAX_ATTEMPTS} times")

    def read_descriptor(self) -> Descriptor:
        """Read the capability descriptor. Raises `InputError` for another protocol version."""
        content: dict[int, int] = {}
        self.send_bytes(encode_packet([]))
        for _ in range(MAX_ATTEMPTS):
            missing = [address for address in range(DESCRIPTOR_BYTES) if address not in content]
            packets = self._query_addresses(missing).values()
            content.update(packet.answer for packet in packets if packet.answer)
            if len(content) == DESCRIPTOR_BYTES:
                descriptor = Descriptor(bytes(byte for _, byte in sorted(content.items())))
                if descriptor.version not in LAYOUTS:
                    raise InputError(
                        f"{self.name}: the chip has protocol version {descriptor.version}, "
                        f"expected {' or '.join(map(str, LAYOUTS))}; build and flash it again"
                    )
                return descriptor
        raise self._create_timeout_error()

    def _query_addresses(self, addresses: list[int]) -> dict[int, Packet]:
        self.send_bytes(encode_query(addresses))
        answers = {}
        deadline = time.monotonic() + TIMEOUT_SECONDS
        for packet in self.read_packets():
            if packet.answer:
                answers[packet.answer[0]] = packet
            if addresses[-1] in answers or (time.monotonic() > deadline and not self._queue):
                break
        return answers

    def _create_timeout_error(self) -> ChipTimeoutError:
        return ChipTimeoutError(
            f"{self.name}: no response at {self.baud} baud; check --port and --board, and that "
            "the board has a kshw bitstream built with --serial full"
        )

    @contextmanager
    def _detect_disconnect(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DisconnectedError(f"{self.name}: the board was disconnected") from error


@contextmanager
def open_connection(device: str, baud: int) -> Iterator[SerialConnection]:
    """Open `device` with DTR and RTS deasserted. The UPduino wires DTR to its flash chip select."""
    try:
        port = serial.Serial(baudrate=baud, timeout=POLL_SECONDS, exclusive=True)
        port.port, port.dtr, port.rts = device, False, False
        port.open()
    except (OSError, ValueError) as error:
        errno = getattr(error, "errno", None)
        raise InputError(
            f"cannot open {device} as a serial port: {os.strerror(errno) if errno else error}"
        ) from None
    with port:
        yield SerialConnection(port)
