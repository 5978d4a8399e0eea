"""Compares a model's hardware with its golden model, bit for bit, using cocotb."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from kshw.compiler.driver import compile_chip, compile_model
from kshw.compiler.network.configuration import NetworkProgram
from kshw.errors import InputError
from kshw.flow.live.protocol import to_steps
from kshw.flow.simulation.array_stimuli import generate_adaptation_inputs
from kshw.flow.simulation.bench import DEFAULT_TIMEOUT_CYCLES, open_bench
from kshw.flow.simulation.chip_bench import ChipBench
from kshw.flow.simulation.comparison import annotate_errors, require_prefix, to_core_payloads
from kshw.flow.simulation.core_runtime import count_steps, create_compiled_core_runtime
from kshw.flow.simulation.stimuli import (
    generate_modulated_tone,
    generate_stress_frames,
    generate_stress_signals,
)
from kshw.golden import array as golden_array
from kshw.golden.chip import GoldenChip
from kshw.golden.evaluator import Evaluator
from kshw.golden.frontend import spectrogram
from kshw.graph.frontend import FrontEnd
from kshw.hdl.array.adaptive_array import AdaptiveArray
from kshw.hdl.backend import make_backend
from kshw.hdl.core import CompiledCore
from kshw.hdl.frontend import Analyser
from kshw.model import Model
from kshw.spec.adaptive_array import AdaptiveArrayConfig
from kshw.spec.chip import ChipSpec, get_audio_frontend
from kshw.spec.family import ICE40, Family

MAX_STRESS_CYCLES = 1_200_000
"""The back end gets enough frames to fill its delay lines, up to this many cycles."""
MAX_RECORDING_CYCLES = 100_000_000
"""The limit for recordings: about an hour in Icarus."""
MIN_STRESS_FRAMES = 40
CORE_FRAMES = 6
CHIP_FRAMES = 3
NETWORK_STEPS = 8
"""The inferences that are checked after the delay lines have filled."""
MAX_NETWORK_CYCLES = 40_000_000


class Case(NamedTuple):
    """The testbench sends `reset_after` transfers, resets the design, and then sends `inputs`."""

    title: str
    inputs: NDArray[np.integer]
    expected: Iterable[Any]
    reset_after: int = 0


class Unit(NamedTuple):
    """A design under test. `format_index` describes the position of an output transfer."""

    name: str
    create_component: Callable[[], wiring.Component]
    format_index: Callable[[int], str]
    cases: list[Case]


class CheckResult(NamedTuple):
    """A check that passed, with its number of compared values and of cycles, if counted."""

    unit_name: str
    title: str
    value_count: int
    cycle_count: int | None


class Verification:
    """An iterable of the checks for one model's hardware, with seeded stalls on both streams.

    `recordings` maps names to samples (or frames, without a front end) to run through the core.
    Without recordings, the front end and back end are first tested separately, so that one cannot
    mask a bug in the other; then the core; and last the chip, from microphone pins to UART.

    Int8 layers take too many cycles for Icarus. Their chip (or core, for recordings and vectors)
    runs in CXXRTL instead, without stalls, and only the front end is tested separately.
    """

    def __init__(
        self,
        model: Model,
        recordings: Mapping[str, NDArray[np.integer]] = {},
        arch: str = "auto",
        family: Family = ICE40,
    ) -> None:
        self._model, self._family = model, family
        self._rng = np.random.default_rng(0)
        source = model.source
        self._lanes = None
        if isinstance(source, FrontEnd):
            core = compile_chip(model, ChipSpec(), arch, family).core
            arch, self._lanes = core.arch, core.network.config.lanes if core.network else None
        self._compiled = compile_model(model, arch, family, lanes=self._lanes)
        self.simulator_name = "CXXRTL" if self._compiled.network else "Icarus Verilog"
        self.arch, self._frame_cycles = self._compiled.arch, self._compiled.resources.cycles

        self._has_chip = isinstance(source, FrontEnd) and not recordings
        self._cxxrtl_cases: list[Case] = []
        self._check_recording_lengths(recordings)
        cases = [self._create_core_case(*item) for item in recordings.items()]
        if self._compiled.network and isinstance(source, FrontEnd) and not recordings:
            self._units = [self._create_frontend_unit(source)]
        elif self._compiled.network:
            self._units, self._cxxrtl_cases = [], cases or [self._create_network_case()]
        elif recordings:
            self._units = [self._create_core_unit(cases)]
        elif isinstance(source, FrontEnd):
            self._units = [
                self._create_frontend_unit(source),
                self._create_backend_unit(),
                self._create_audio_core_unit(source),
            ]
        else:
            case = self._create_core_case(*self._generate_stress_frames())
            self._units = [self._create_core_unit([case])]
        if model.array and not recordings:
            self._units.insert(-1, self._create_array_unit(model.array))

    def __iter__(self) -> Iterator[CheckResult]:
        """Run the checks in order. The first mismatch raises `CheckError` with its location."""
        timeout_cycles = DEFAULT_TIMEOUT_CYCLES + 2 * self._frame_cycles * self._model.graph.period
        for unit in self._units:
            with open_bench(unit.create_component(), timeout_cycles=timeout_cycles) as bench:
                for seed, (title, inputs, expected, reset_after) in enumerate(unit.cases):
                    with annotate_errors(f"{unit.name}, {title}", unit.format_index):
                        trace = bench.check(inputs, expected, seed=seed, reset_after=reset_after)
                    yield CheckResult(
                        unit.name, title, len(trace.received_at), trace.received_at[-1]
                    )
        if self._cxxrtl_cases:
            yield from self._check_core_in_cxxrtl()
        if self._has_chip:
            yield self._check_chip()

    def _check_core_in_cxxrtl(self) -> Iterator[CheckResult]:
        run_recording = create_compiled_core_runtime(self._compiled)
        for title, inputs, expected_payloads, _ in self._cxxrtl_cases:
            expected = list(expected_payloads)
            with annotate_errors(f"core, {title}", self._format_margin_index):
                (steps,) = run_recording([inputs])
                require_prefix(expected, to_core_payloads(steps))
            yield CheckResult("core", title, len(expected), None)

    def _count_network_frames(self, network: NetworkProgram) -> int:
        """Return enough frames to fill the delay lines, within `MAX_NETWORK_CYCLES`."""
        graph = self._model.graph
        step_count = -(-graph.memory_frames // graph.period) + NETWORK_STEPS
        step_cycles = network.cycles + self._frame_cycles * graph.period
        return max(min(step_count, MAX_NETWORK_CYCLES // step_cycles), 2) * graph.period

    def _create_network_case(self) -> Case:
        assert self._compiled.network
        frame_count = self._count_network_frames(self._compiled.network)
        frames = generate_stress_frames(self._model.source, frame_count, self._rng)
        return self._create_core_case(f"{frame_count} random and extreme frames", frames)

    def _check_chip(self) -> CheckResult:
        bench = ChipBench(self._model, self.arch, self._family, self._lanes)
        network = self._compiled.network
        samples = self._generate_audio(
            self._count_network_frames(network) if network else CHIP_FRAMES
        )
        input_name = "I2S pins" if bench.spec.mic == "i2s" else "UART bytes"
        title = f"a modulated tone from power-up, {input_name} to UART bytes"
        title += ", with weights from flash" if self._compiled.loads_weights else ""
        expected = to_core_payloads(GoldenChip(self._model).push(samples))
        with annotate_errors(f"chip, {title}", self._format_margin_index):
            packets, cycle_count = bench.run_audio(samples)
            require_prefix(expected, to_core_payloads(to_steps(packets)) if packets else [])
        return CheckResult("chip", title, len(expected), cycle_count)

    def _check_recording_lengths(self, recordings: Mapping[str, NDArray[np.integer]]) -> None:
        for name, inputs in recordings.items():
            step_count = count_steps(self._model, len(inputs))
            if not step_count:
                raise InputError(f"{name}: too short for the model to produce a result")
            if step_count * self._model.graph.period * self._frame_cycles > MAX_RECORDING_CYCLES:
                raise InputError(
                    f"{name}: too long for cocotb, at more than {MAX_RECORDING_CYCLES:,} cycles; "
                    "shorten it, or use `kshw run --on rtl`"
                )

    def _create_frontend_unit(self, source: FrontEnd) -> Unit:
        signals = generate_stress_signals(source.fft_size, self._rng)
        cases = [
            Case(title, samples, spectrogram(source, samples)) for title, samples in signals.items()
        ]
        create_component = partial(Analyser, source, self._family)
        return Unit("front end", create_component, lambda index: f"bin {index}", cases)

    def _create_backend_unit(self) -> Unit:
        title, frames, reset_after = self._generate_stress_frames()
        outputs = Evaluator(self._model.graph).push(frames)
        create_component = partial(make_backend, self._compiled)
        cases = [Case(title, frames, outputs, reset_after)]
        format_index = self._format_column_index if self._model.array else self._format_margin_index
        return Unit(f"{self.arch} back end", create_component, format_index, cases)

    def _create_array_unit(self, config: AdaptiveArrayConfig) -> Unit:
        value_range = self._model.graph.output_range
        inputs = generate_adaptation_inputs(config, value_range, self._rng)
        title = f"{len(inputs)} steps that trigger adaptation, after a reset in mid-step"
        margins = golden_array.AdaptiveArray(config).push(inputs)
        cases = [Case(title, inputs, margins, 9 * config.column_count // 2)]
        return Unit(
            "array",
            partial(AdaptiveArray, config, value_range.bits),
            self._format_margin_index,
            cases,
        )

    def _create_audio_core_unit(self, source: FrontEnd) -> Unit:
        samples = self._generate_audio(CORE_FRAMES)
        title = "a modulated tone, after a reset in mid-frame"
        # One frame and part of the next, so that the reset occurs while the FFT is running.
        return self._create_core_unit(
            [self._create_core_case(title, samples, source.fft_size + source.hop // 2)]
        )

    def _generate_audio(self, min_frames: int) -> NDArray[np.int16]:
        """Return audio for at least `min_frames` frames, rounded up to whole steps."""
        graph = self._model.graph
        frame_count = -(-min_frames // graph.period) * graph.period
        return generate_modulated_tone(get_audio_frontend(graph), frame_count, self._rng)

    def _generate_stress_frames(self) -> tuple[str, NDArray[np.int64], int]:
        graph = self._model.graph
        target_count = max(graph.memory_frames + 4 * graph.period, MIN_STRESS_FRAMES)
        # Transferring one element in cocotb takes about as long as ten cycles in Icarus.
        frame_cycles = round(self._compiled.mean_backend_cycles) + 10 * graph.source.size
        max_count = MAX_STRESS_CYCLES // frame_cycles
        frame_count = max(min(target_count, max_count) // graph.period, 2) * graph.period
        title = f"{frame_count} random and extreme frames, after a reset in mid-frame"
        if frame_count <= graph.memory_frames:
            title += f" (the model's history is {graph.memory_frames} frames)"
        frames = generate_stress_frames(graph.source, frame_count, self._rng)
        return title, frames, (2 * graph.period + 1) * graph.source.size // 2

    def _create_core_unit(self, cases: list[Case]) -> Unit:
        create_component = partial(CompiledCore, self._compiled)
        return Unit("core", create_component, self._format_margin_index, cases)

    def _create_core_case(self, title: str, inputs: NDArray[Any], reset_after: int = 0) -> Case:
        chip = GoldenChip(self._model)
        steps = chip.push(inputs) if inputs.ndim == 1 else chip.push_frames(inputs)
        return Case(title, inputs, to_core_payloads(steps), reset_after)

    def _format_column_index(self, index: int) -> str:
        return "step {}, input {}".format(*divmod(index, self._model.graph.output_count))

    def _format_margin_index(self, index: int) -> str:
        step, class_index = divmod(index, len(self._model.classes))
        frame = (step + 1) * self._model.graph.period - 1
        return f"frame {frame}, class {self._model.classes[class_index]!r}"
