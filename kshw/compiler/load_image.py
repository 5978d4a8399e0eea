"""The images that load a program and its weights: by UART, by bus, or from flash."""

from kshw.compiler.compiled import CompiledModel
from kshw.compiler.processor.program import ProcessorConfig, Program
from kshw.spec.flash_image import encode_boot_image
from kshw.spec.protocol import Word, create_load_words


def get_image_words(program: Program, config: ProcessorConfig) -> tuple[int, ...]:
    """Return `program`'s words. With a weight memory, they are padded and the weights follow."""
    if not config.weight_words:
        return program.words
    padding = (0,) * (config.program_words - len(program.words))
    return program.words + padding + program.weights


def create_load_packet(program: Program, config: ProcessorConfig, hold_steps: int) -> list[Word]:
    """Return the protocol words that load `program` into a processor with `config`."""
    weight_count = len(program.weights) if config.weight_words else None
    return create_load_words(get_image_words(program, config), hold_steps, weight_count)


def create_boot_image(compiled: CompiledModel) -> bytes:
    """Return what the chip reads from flash at power-up, or b"" if it has no need to."""
    if not compiled.loads_weights:
        return b""
    config = compiled.processor_config or compiled.program.config
    return encode_boot_image(
        create_load_packet(compiled.program, config, compiled.model.hold_steps)
    )
