"""Creates the back end of a compiled model."""

from kshw.compiler.compiled import CompiledModel
from kshw.compiler.processor.program import Program
from kshw.hdl.parallel.backend import ParallelBackend
from kshw.hdl.processor.backend import ProcessorBackend


def make_backend(compiled: CompiledModel) -> ProcessorBackend | ParallelBackend:
    if isinstance(compiled.backend, Program):
        return ProcessorBackend(compiled.backend, compiled.family, compiled.processor_config)
    return ParallelBackend(compiled.backend, compiled.family)
