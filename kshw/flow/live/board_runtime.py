"""A runtime that streams audio to a physical board over its serial port."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile

import numpy as np
from numpy.typing import NDArray

from kshw.errors import CheckError
from kshw.flow.live.connection import MAX_ATTEMPTS, SerialConnection
from kshw.flow.live.loading import ensure_model_loaded
from kshw.flow.live.protocol import Packet, encode_samples, to_steps
from kshw.flow.simulation.core_runtime import count_steps
from kshw.golden.results import Blocks, Runtime, Steps
from kshw.model import Model
from kshw.spec.chip import get_audio_frontend

SAMPLES_PER_PACKET = 256


def create_board_runtime(model: Model, connection: SerialConnection) -> Runtime:
    """Return a runtime that runs in real time, and then returns the chip to its microphone.

    A transmission error resends the whole recording, so steps are yielded only at its end.
    """
    return partial(_run_recording, model, connection)


def _run_recording(model: Model, connection: SerialConnection, blocks: Blocks) -> Iterator[Steps]:
    samples = np.concatenate([np.zeros(0, np.int16), *blocks])
    descriptor = connection.read_descriptor()
    try:
        for _ in range(MAX_ATTEMPTS):
            ensure_model_loaded(connection, model, descriptor)
            if (packets := _stream_samples(model, connection, samples)) is not None:
                break
        else:
            raise CheckError(
                f"{connection.name}: samples or results were lost in all {MAX_ATTEMPTS} attempts"
            )
    finally:
        connection.restart_core()
    if packets:
        yield to_steps(packets)


def _stream_samples(
    model: Model, connection: SerialConnection, samples: NDArray[np.integer]
) -> list[Packet] | None:
    """Return one packet per step, or None if data was lost in either direction."""
    connection.restart_core(serial_audio=True)
    sample_rate = get_audio_frontend(model.graph).sample_rate
    for start in range(0, len(samples), SAMPLES_PER_PACKET):
        chunk = samples[start : start + SAMPLES_PER_PACKET]
        connection.send_bytes(encode_samples(chunk, connection.baud, sample_rate))
    step_count = count_steps(model, len(samples))
    received = connection.read_packets(model.step_seconds)
    valid = takewhile(lambda packet: not packet.crc_error, received)
    packets = list(islice((packet for packet in valid if packet.label is not None), step_count))
    status = connection.get_status()
    return None if len(packets) < step_count or status.crc_error or status.overruns else packets
