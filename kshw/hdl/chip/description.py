"""The 16-byte capability descriptor that the host reads from a chip."""

import binascii
from dataclasses import astuple

from amaranth.lib import data

from kshw.compiler.compiled import CompiledModel
from kshw.compiler.driver import compile_model
from kshw.compiler.network.configuration import BLOCK_DEPTH, NetworkConfig
from kshw.compiler.processor.program import ProcessorConfig
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.spec.chip import get_audio_frontend
from kshw.spec.digest import serialize_values
from kshw.tensor.passes.scalarize import LayeredGraph

VERSION = 1
"""Incremented when the protocol, the instruction set or the front end's arithmetic changes."""
NETWORK_VERSION = 2
"""The version of a loadable chip with a network unit, whose descriptor has `NETWORK_LAYOUT`."""

DESCRIPTOR_BYTES = 16
MEMORY_UNIT_WORDS = 256

LAYOUT = data.StructLayout(
    {
        "version": 4,
        "sample_rate": 16,
        "fft_size": 11,
        "hop": 11,
        "microphone": 1,
        "most_classes": 7,
        "loadable": 1,
        # CRC of the processor's lookup tables if the chip is loadable, and otherwise of its model.
        "digest": 16,
        "input_bits": 7,
        "output_bits": 7,
        "word_bits": 7,
        "accumulator_bits": 7,
        "has_dot": 1,
        "has_multiplier": 1,
        "has_shift": 1,
        "has_select": 1,
        "has_stride": 1,
        # In units of MEMORY_UNIT_WORDS.
        "program_words": 12,
        "state_words": 12,
        # The digest then covers the window's size.
        "has_short_window": 1,
    }
)
NETWORK_LAYOUT = data.StructLayout(
    {
        **LAYOUT.members,
        "input_bits": 5,
        **dict.fromkeys(("output_bits", "word_bits", "accumulator_bits"), 6),
        "program_words": 7,
        "state_words": 8,
        "lanes": 3,
        # In units of BLOCK_DEPTH.
        "weight_words": 8,
        "activation_bytes": 6,
    }
)
LAYOUTS = {VERSION: LAYOUT, NETWORK_VERSION: NETWORK_LAYOUT}


def encode_descriptor(compiled: CompiledModel, has_microphone: bool) -> bytes:
    model, processor = compiled.model, compiled.processor_config
    source = get_audio_frontend(model.graph)
    values = {
        "version": VERSION,
        "sample_rate": source.sample_rate,
        "fft_size": source.fft_size,
        "hop": source.hop,
        "microphone": has_microphone,
        "most_classes": compiled.class_capacity,
        "has_short_window": bool(source.window_size),
    }
    if processor:
        values |= {
            "loadable": True,
            "digest": _hash_tables(processor, source),
            "input_bits": processor.input_bits,
            "output_bits": processor.output_bits,
            "word_bits": processor.word_bits,
            "accumulator_bits": processor.accumulator_bits,
            "has_dot": processor.has_dot,
            "has_multiplier": processor.has_multiplier,
            "has_shift": processor.has_shift,
            "has_select": processor.has_select,
            "has_stride": processor.has_stride,
            "program_words": processor.program_words // MEMORY_UNIT_WORDS,
            "state_words": processor.state_words // MEMORY_UNIT_WORDS,
        }
        if network := processor.network:
            values |= {
                "version": NETWORK_VERSION,
                "lanes": network.lanes,
                "weight_words": network.weight_words // BLOCK_DEPTH,
                "activation_bytes": network.activation_bytes // BLOCK_DEPTH,
            }
    else:
        values |= {"digest": _hash_model(model), "output_bits": model.margin_bits}
    return LAYOUTS[values["version"]].const(values).as_bits().to_bytes(DESCRIPTOR_BYTES, "little")


class Descriptor:
    """A decoded capability descriptor."""

    def __init__(self, content: bytes) -> None:
        bits = int.from_bytes(content, "little")
        self.version: int = bits % (1 << LAYOUT["version"].width)
        layout = LAYOUTS.get(self.version, LAYOUT)
        self._values = layout.from_bits(bits % (1 << layout.size))
        self.lanes: int | None = self._values.lanes if layout is NETWORK_LAYOUT else None
        self.max_classes: int = self._values.most_classes
        self.has_microphone = bool(self._values.microphone)
        self.margin_bits: int = self._values.output_bits
        self.is_loadable = bool(self._values.loadable)

    @property
    def frontend(self) -> FrontEnd:
        """The front end without its `window_size`, which only `matches_window` can test."""
        return FrontEnd(self._values.sample_rate, self._values.fft_size, self._values.hop)

    def matches_window(self, required: ProcessorConfig, source: FrontEnd) -> bool:
        """Whether a loadable chip has the window of `source`, given its other tables."""
        has_short_window = self._values.has_short_window or source.window_size
        return not has_short_window or self._values.digest == _hash_tables(required, source)

    def get_processor_config(self, required: ProcessorConfig, source: FrontEnd) -> ProcessorConfig:
        """Return a loadable chip's configuration, with the `required` tables if it has them."""
        values, network = self._values, None
        has_tables = values.digest == _hash_tables(required, source)
        if self.lanes:
            network = NetworkConfig(
                self.lanes, values.weight_words * BLOCK_DEPTH, values.activation_bytes * BLOCK_DEPTH
            )
        return ProcessorConfig(
            input_bits=values.input_bits,
            output_bits=values.output_bits,
            word_bits=values.word_bits,
            accumulator_bits=values.accumulator_bits,
            program_words=values.program_words * MEMORY_UNIT_WORDS,
            state_words=values.state_words * MEMORY_UNIT_WORDS,
            has_dot=bool(values.has_dot),
            has_multiplier=bool(values.has_multiplier),
            has_shift=bool(values.has_shift),
            has_select=bool(values.has_select),
            has_stride=bool(values.has_stride),
            curves=required.curves if has_tables else (),
            table=required.table if has_tables else (),
            network=network,
        )

    def matches_model(self, model: Model) -> bool:
        """Whether a fixed-function chip was built for `model`."""
        return self._values.digest == _hash_model(model)


def _hash_tables(config: ProcessorConfig, source: FrontEnd) -> int:
    """Protocol version 1 hashes the text of plain tuples, which holds no class or field name."""
    tables: list[object] = [astuple(curve) for curve in config.curves]
    tables += filter(None, (config.table, source.window_size))
    return binascii.crc_hqx(repr(tables).encode(), 0)


def _hash_model(model: Model) -> int:
    graph = model.graph
    if isinstance(graph, LayeredGraph) and not graph.has_scalar_form:
        program = compile_model(model, "folded").program
        logic: tuple[object, ...] = program.words, program.weights, program.config.table
    else:
        logic = graph.nodes, graph.outputs
    parts = *logic, model.array, model.automaton, model.hold_steps
    if window_size := get_audio_frontend(graph).window_size:
        parts += (window_size,)
    return binascii.crc_hqx(serialize_values(parts), 0)
