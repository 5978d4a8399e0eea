"""Streams the events that a board detects on its own microphone."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from kshw.errors import CheckError, InputError, KshwError
from kshw.flow.live.connection import ChipTimeoutError, SerialConnection, open_connection
from kshw.flow.live.loading import ensure_model_loaded
from kshw.flow.live.monitor import (
    STARTUP_SECONDS,
    Level,
    can_monitor,
    measure_level,
    require_microphone,
)
from kshw.flow.live.protocol import SEQUENCE_MODULUS, Packet, to_steps
from kshw.golden.results import Event, Steps, iter_events
from kshw.model import Model
from kshw.spec.chip import get_audio_frontend
from kshw.spec.detector import UNDECIDED

METER_SECONDS = 0.2
RECONNECT_TIMEOUT_SECONDS = 60.0
RECONNECT_POLL_SECONDS = 0.5
HALTED_MESSAGE = "the chip is halted: its flash is blank or corrupt, or a load was interrupted"


class Listener:
    """Reads results from the chip on `device`, after loading `model` if the chip is loadable.

    `on_level` receives the microphone level every `METER_SECONDS`, and `on_warning` each warning.
    """

    def __init__(
        self,
        model: Model,
        device: str,
        baud: int,
        on_level: Callable[[Level], object],
        on_warning: Callable[[str], object],
    ) -> None:
        self._model, self._device, self._baud = model, device, baud
        self._on_level, self._on_warning = on_level, on_warning

    def read_events(self, seconds: float = math.inf) -> Iterator[Event]:
        """Yield the events in `seconds` of audio. Time while disconnected is not counted."""
        return iter_events(self._model, self.read_steps(seconds))

    def read_steps(self, seconds: float = math.inf) -> Iterator[Steps]:
        """Yield the chip's results for `seconds` of audio, one step at a time."""
        step_count = None if seconds == math.inf else math.ceil(seconds / self._model.step_seconds)
        return islice(self._read_with_reconnect(), step_count)

    def _read_with_reconnect(self) -> Iterator[Steps]:
        """An error before the first result is raised at once. Later errors start a reconnect."""
        deadline = -math.inf
        while True:
            has_results = False
            try:
                with open_connection(self._device, self._baud) as connection:
                    for steps in self._read_connection(connection):
                        has_results = True
                        yield steps
                raise ChipTimeoutError(f"{self._device}: timed out waiting for results")
            except KshwError as error:
                if has_results:
                    self._on_warning(f"{error}; waiting to reconnect")
                    deadline = time.monotonic() + RECONNECT_TIMEOUT_SECONDS
                if time.monotonic() > deadline:
                    raise
            time.sleep(RECONNECT_POLL_SECONDS)

    def _read_connection(self, connection: SerialConnection) -> Iterator[Steps]:
        self._configure_chip(connection)
        class_count = len(self._model.classes)
        undecided = Steps(np.zeros((1, class_count), int), np.array([UNDECIDED]), np.array([False]))
        packets = connection.read_packets(self._model.step_seconds + STARTUP_SECONDS)
        previous: Packet | None = None
        for packet in self._report_levels(packets):
            if packet.halted:
                raise CheckError(f"{connection.name}: {HALTED_MESSAGE}; run kshw flash")
            if packet.label is None or len(packet.margins) != class_count:
                continue
            if packet.overruns != (previous.overruns if previous else 0):
                self._on_warning(f"overrun: the chip dropped at least {packet.overruns} samples")
            if previous and (gap := (packet.sequence - previous.sequence - 1) % SEQUENCE_MODULUS):
                self._on_warning(f"{gap} result packets were lost in transmission")
                yield from [undecided] * gap
            previous = packet
            yield to_steps([packet])

    def _configure_chip(self, connection: SerialConnection) -> None:
        try:
            descriptor = connection.read_descriptor()
        except ChipTimeoutError:
            if not (packet := next(connection.read_packets(self._model.step_seconds), None)):
                raise
            if packet.halted:
                raise CheckError(f"{connection.name}: {HALTED_MESSAGE}; run kshw flash") from None
            if len(packet.margins) != len(self._model.classes):
                raise InputError(
                    f"the chip on {connection.name} has {len(packet.margins)} classes, "
                    f"but the model has {len(self._model.classes)}"
                ) from None
            self._on_warning("the chip is transmit-only: no level meter, and no model check")
            return
        require_microphone(connection, descriptor)
        if connection.get_status().halted:
            if not descriptor.is_loadable:
                raise CheckError(f"{connection.name}: {HALTED_MESSAGE}; run kshw flash")
            self._on_warning(f"{HALTED_MESSAGE}; loading the model until power is lost")
        ensure_model_loaded(connection, self._model, descriptor)
        if not (monitor := can_monitor(connection, descriptor)):
            self._on_warning(f"{connection.baud} baud is too slow for the level meter")
        connection.restart_core(monitor=monitor)

    def _report_levels(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """Pass `packets` through, and measure the level of their samples."""
        window_length = METER_SECONDS * get_audio_frontend(self._model.graph).sample_rate
        samples: list[int] = []
        previous_warning = ""
        for packet in packets:
            samples += packet.samples
            if len(samples) >= window_length:
                level, samples = measure_level(samples), []
                self._on_level(level)
                if level.warning not in ("", previous_warning):
                    self._on_warning(level.warning)
                previous_warning = level.warning
            yield packet
