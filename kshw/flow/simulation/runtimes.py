"""Runtimes that simulate hardware in place of the golden model: input blocks to steps."""

from collections.abc import Iterator
from contextlib import contextmanager

from kshw.errors import InputError
from kshw.flow.simulation.chip_runtime import create_bitstream_runtime, create_netlist_runtime
from kshw.flow.simulation.core_runtime import create_core_runtime
from kshw.golden.results import Runtime
from kshw.graph.frontend import FrontEnd
from kshw.model import Model


@contextmanager
def open_simulated_runtime(model: Model, on: str, arch: str = "auto") -> Iterator[Runtime]:
    """Compile the model's "rtl", "netlist" or "bitstream", and yield a function that runs it.

    Each call of that function starts from reset. It takes blocks of int16 samples (or of integer
    frames, without a front end), and yields `Steps` incrementally.
    """
    if on == "rtl":
        yield create_core_runtime(model, arch)
    elif on == "netlist" and isinstance(model.source, FrontEnd):
        yield create_netlist_runtime(model, arch)
    elif on == "netlist":
        yield create_core_runtime(model, arch, netlist=True)
    elif on == "bitstream":
        yield create_bitstream_runtime(model, arch)
    else:
        raise InputError(f"on must be rtl, netlist or bitstream, got {on!r}")
