"""A cocotb testbench for the Verilog of any component with streams `i` and `o`.

Inputs and outputs are sequences of payloads: ints, or dicts and lists for structs and arrays. On a
framed stream they are sequences of frames, such as 2-D arrays, and `last` is handled for them.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from amaranth.hdl import Module, Shape
from amaranth.lib import wiring

from kshw.errors import CheckError
from kshw.flow.simulation import payloads
from kshw.flow.simulation.icarus import Icarus
from kshw.flow.tools.synthesis import to_netlist
from kshw.flow.tools.toolchain import make_temporary_directory
from kshw.flow.tools.verilog import to_verilog
from kshw.sim.stream_bench import MISMATCH, Job, Result
from kshw.spec.family import FamilyLike, get_family

DEFAULT_TIMEOUT_CYCLES = 100_000


class MismatchError(CheckError):
    """Output transfer `index` had the payload `actual` instead of `expected`."""

    def __init__(self, index: int, actual: Any, expected: Any) -> None:
        super().__init__(f"output {index} is {actual}, expected {expected}")
        self.index, self.actual, self.expected = index, actual, expected


@dataclass(frozen=True)
class Trace:
    """The outputs of a run, and the cycle of each transfer, counted from the end of reset."""

    outputs: list[Any]
    sent_at: list[int]
    received_at: list[int]


class StreamBench:
    """A compiled design. Each run starts from power-up.

    A run raises `CheckError` if the design violates the stream protocol, outputs an X, produces too
    many outputs, or makes no transfer for `timeout_cycles`.
    """

    def __init__(
        self,
        signature: wiring.Signature,
        verilog: str,
        directory: Path,
        timeout_cycles: int = DEFAULT_TIMEOUT_CYCLES,
    ) -> None:
        self._input_shape, self._output_shape = (
            signature.members[port].signature.members["payload"].shape for port in "io"
        )
        self._timeout_cycles = timeout_cycles
        widths = {
            "IN_BITS": Shape.cast(self._input_shape).width,
            "OUT_BITS": Shape.cast(self._output_shape).width,
        }
        self._icarus = Icarus("stream_bench", verilog, widths, directory)

    def run(self, inputs: Iterable[Any], output_count: int, **settings: Any) -> Trace:
        """Collect exactly `output_count` output transfers. `settings` are as for `check`."""
        return self._run_job(inputs, [None] * output_count, **settings)

    def check(self, inputs: Iterable[Any], expected: Iterable[Any], **settings: Any) -> Trace:
        """Raise `MismatchError` at the first output that differs from `expected`.

        An expected payload or field of None matches anything.

        Settings:
            stall: the probability that either side stalls before a transfer (default 0.3).
            seed: the seed for the stalls.
            reset_after: first send this many transfers, then assert reset for one cycle.
        """
        return self._run_job(
            inputs, payloads.flatten_frames(self._output_shape, expected), **settings
        )

    def _run_job(
        self,
        inputs: Iterable[Any],
        expected: list[Any],
        stall: float = 0.3,
        seed: int = 0,
        reset_after: int = 0,
    ) -> Trace:
        items = list(inputs)
        transfers = payloads.to_transfers(self._input_shape, items)
        # Reversed, so that any state that survives the reset causes a mismatch afterwards.
        pre_reset_transfers = payloads.to_transfers(self._input_shape, items[::-1])[:reset_after]
        patterns = [
            (
                payloads.pack_payload(self._output_shape, item),
                payloads.create_mask(self._output_shape, item),
            )
            for item in expected
        ]
        job = Job(transfers, patterns, pre_reset_transfers, stall, seed, self._timeout_cycles)
        result = Result(**self._icarus.run_job(asdict(job)))
        if result.error == MISMATCH:
            index = len(result.outputs) - 1
            actual = payloads.unpack_payload(self._output_shape, result.outputs[index])
            raise MismatchError(index, actual, expected[index])
        if result.error:
            raise CheckError(f"after {len(result.outputs)} outputs: {result.error}")
        outputs = payloads.from_transfers(self._output_shape, result.outputs)
        return Trace(outputs, result.sent_at, result.received_at)


class StreamsOnly(wiring.Component):
    """Exposes only the streams `i` and `o` of `inner`. Other inputs keep their initial values."""

    def __init__(self, inner: wiring.Component) -> None:
        self._inner = inner
        super().__init__({port: inner.signature.members[port] for port in "io"})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.inner = self._inner
        wiring.connect(m, wiring.flipped(self.i), self._inner.i)
        wiring.connect(m, self._inner.o, wiring.flipped(self.o))
        return m


@contextmanager
def open_bench(
    component: wiring.Component,
    *,
    netlist: bool = False,
    family: FamilyLike = None,
    timeout_cycles: int = DEFAULT_TIMEOUT_CYCLES,
) -> Iterator[StreamBench]:
    """Compile the component's Verilog or, with `netlist`, its synthesized iCE40 netlist.

    `family` is the component's target FPGA family, and selects the synthesis options.
    """
    verilog = to_verilog(StreamsOnly(component))
    if netlist:
        verilog = to_netlist(verilog, get_family(family))
    with make_temporary_directory() as directory:
        yield StreamBench(component.signature, verilog, directory, timeout_cycles)


def check_stream(
    component: wiring.Component, inputs: Iterable[Any], expected: Iterable[Any], **options: Any
) -> Trace:
    """Run the standard stream test suite, and return the trace of its first run.

    The first run is from power-up without stalls. The second has random stalls, and follows a
    mid-frame reset. `options` are as for `open_bench`.
    """
    inputs, expected = list(inputs), list(expected)
    with open_bench(component, **options) as bench:
        trace = bench.check(inputs, expected, stall=0)
        bench.check(inputs, expected, reset_after=len(trace.sent_at) // 2 | 1)
    return trace
