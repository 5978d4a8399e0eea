"""Replaces a chip's model over the serial port, without synthesis."""

from dataclasses import replace

from kshw.compiler.driver import compile_model
from kshw.compiler.load_image import create_load_packet
from kshw.errors import CheckError, InputError
from kshw.flow.live.connection import MAX_ATTEMPTS, SerialConnection
from kshw.flow.live.protocol import encode_mode, encode_packet
from kshw.graph.frontend import FrontEnd
from kshw.hdl.chip.description import Descriptor
from kshw.model import Model
from kshw.spec.chip import get_audio_frontend


def upload_model(
    connection: SerialConnection, model: Model, descriptor: Descriptor | None = None
) -> None:
    """Make the chip run `model` on its microphone until it loses power.

    An incompatible model raises `InputError` before the chip's state is changed.
    """
    descriptor = descriptor or connection.read_descriptor()
    if reason := find_incompatibility(model, descriptor):
        raise InputError(f"the chip on {connection.name} cannot run this model: {reason}")
    program = compile_model(model, "folded", lanes=descriptor.lanes).program
    config = descriptor.get_processor_config(program.config, get_audio_frontend(model.graph))
    content = encode_mode() + encode_packet(create_load_packet(program, config, model.hold_steps))
    for _ in range(MAX_ATTEMPTS):
        connection.send_bytes(content)
        status = connection.get_status()
        if not status.halted and not status.crc_error:
            return
    raise CheckError(
        f"{connection.name}: the program failed its CRC check in all {MAX_ATTEMPTS} attempts"
    )


def ensure_model_loaded(connection: SerialConnection, model: Model, descriptor: Descriptor) -> None:
    """Upload `model`, unless the chip is fixed-function and was built for it."""
    has_same_frontend = _matches_framing(get_audio_frontend(model.graph), descriptor)
    if descriptor.is_loadable or not (has_same_frontend and descriptor.matches_model(model)):
        upload_model(connection, model, descriptor)


def find_incompatibility(model: Model, descriptor: Descriptor) -> str | None:
    """Return the reason why `model` cannot be loaded into the chip, or None if it can."""
    source = get_audio_frontend(model.graph)
    if model.array or model.automaton:
        return "an array or a grammar cannot be loaded; build and flash a bitstream for it"
    if not descriptor.is_loadable:
        return (
            "it is not loadable (--arch parallel, an array or a grammar); "
            "build and flash a bitstream for this model"
        )
    if not _matches_framing(source, descriptor):
        return (
            f"the model needs {_format_frontend(source)}, "
            f"but the chip has {_format_frontend(descriptor.frontend)}"
        )
    if len(model.classes) > descriptor.max_classes:
        return (
            f"the model has {len(model.classes)} classes, "
            f"and the maximum is {descriptor.max_classes}"
        )
    program = compile_model(model, "folded", lanes=descriptor.lanes).program
    config = descriptor.get_processor_config(program.config, source)
    if not descriptor.matches_window(program.config, source):
        return "its front end has another window_size or other lookup tables than the chip's"
    return config.check_compatibility(program)


def _matches_framing(source: FrontEnd, descriptor: Descriptor) -> bool:
    return replace(source, window_size=None) == descriptor.frontend


def _format_frontend(frontend: FrontEnd) -> str:
    return f"fft_size {frontend.fft_size}, hop {frontend.hop}, sample_rate {frontend.sample_rate}"
