"""Synthesis, place and route of a model for a board."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kshw.boards import Board
from kshw.boards.pins import assign_pins
from kshw.compiler.compiled import CompiledChip
from kshw.compiler.driver import compile_for_board, has_network
from kshw.compiler.load_image import create_boot_image
from kshw.errors import CheckError, InputError
from kshw.flow.build_directory import (
    DEFAULT_BUILD_DIRECTORY,
    check_build_directory,
    save_build,
    save_failure_log,
)
from kshw.flow.tools.families import TOOLCHAINS
from kshw.flow.tools.placement import (
    check_estimated_fit,
    pack_bitstream,
    place_and_route,
    require_tools,
)
from kshw.flow.tools.synthesis import run_synthesis
from kshw.flow.tools.toolchain import TOOL_LOG_NAME, make_temporary_directory
from kshw.flow.tools.verilog import to_verilog
from kshw.hdl.chip.system import Chip
from kshw.hdl.chip.top import Top
from kshw.model import Model
from kshw.spec.chip import ChipSpec, get_audio_frontend
from kshw.spec.flash_image import join_flash_image
from kshw.spec.microphone import describe_microphone


@dataclass(frozen=True)
class BuildReport:
    """The result of a build, as in report.json.

    `cycles_per_frame` is the scheduled cycle count of the longest frame, and `busy_share` the
    utilisation, from 0 to 1. `pins` maps ports to package pins. `words` are a grammar's output
    words, in the order of their indices on the chip. `weight_bytes` and `lanes` are 0 without int8
    layers.
    """

    board: str
    device: str
    bitstream: str
    arch: str
    loadable: bool
    mic: str
    serial: str
    baud: int
    outputs: str
    classes: list[str]
    words: list[str]
    logic_cells: int
    dsp: int
    block_ram: int
    spram: int
    weight_bytes: int
    lanes: int
    fmax_mhz: float
    clock_mhz: float
    cycles_per_frame: int
    cycles_per_inference: int
    busy_share: float
    pins: dict[str, str]
    active_low: list[str]
    mic_clock_hz: int
    mic_parts: list[str]

    def to_json(self) -> dict[str, Any]:
        """The keys are a public file format, independent of the field names."""
        return {
            "board": self.board,
            "device": self.device,
            "bitstream": self.bitstream,
            "arch": self.arch,
            "loadable": self.loadable,
            "mic": self.mic,
            "serial": self.serial,
            "baud": self.baud,
            "outputs": self.outputs,
            "classes": self.classes,
            "words": self.words,
            "logic_cells": self.logic_cells,
            "dsp": self.dsp,
            "block_ram": self.block_ram,
            "spram": self.spram,
            "weight_bytes": self.weight_bytes,
            "lanes": self.lanes,
            "fmax_mhz": self.fmax_mhz,
            "clock_mhz": self.clock_mhz,
            "cycles_per_frame": self.cycles_per_frame,
            "cycles_per_inference": self.cycles_per_inference,
            "busy_share": self.busy_share,
            "pins": self.pins,
            "active_low": self.active_low,
        }


def build(
    model: Model,
    board: Board,
    output_directory: Path = DEFAULT_BUILD_DIRECTORY,
    spec: ChipSpec | None = None,
    arch: str = "auto",
    progress: Callable[[str], object] = lambda stage: None,
    lanes: int | None = None,
) -> BuildReport:
    """Write the bitstream, kshw.v and report.json. `spec` defaults to `board.spec()`.

    The files replace the previous build atomically. If the design misses real time, does not fit
    or fails timing, this raises `CheckError` and keeps the previous build; the tools' logs are
    then in kshw-failed.log. `progress` is called with the name of each stage as it starts.
    On an iCE40UP5K, the bitstream file is the whole flash image, with the weights of int8 layers.
    `lanes` is their number of multiply-accumulate lanes, by default the fewest that meet real time.
    """
    spec = spec or board.spec()
    frontend = get_audio_frontend(model.graph)
    microphone = describe_microphone(spec, frontend.sample_rate)
    if model.automaton and spec.serial == "none":
        raise InputError("--grammar needs --serial results or full, got --serial none")
    if lanes is not None and not has_network(model):
        raise InputError(f"--lanes needs a model with int8 layers, got --lanes {lanes} without any")
    require_tools(board)
    compiled = compile_for_board(model, board, spec, arch, lanes)
    network = compiled.core.network
    pins = assign_pins(board, spec, len(model.classes), compiled.core.loads_weights)

    bitstream_name = TOOLCHAINS[board.family].bitstream
    check_build_directory(output_directory, bitstream_name)
    if network and not compiled.meets_real_time:
        raise CheckError(
            f"the model cannot keep up with real time on {board.name} with lanes = "
            f"{network.config.lanes}: an inference takes {network.cycles} cycles, and utilisation "
            f"is {compiled.utilization:.0%}; use more --lanes, or import it at a lower rate"
        )
    if not compiled.meets_real_time:
        raise CheckError(
            f"the model cannot keep up with real time on {board.name}: a frame takes up to "
            f"{compiled.resources.cycles} cycles, and the frame period is "
            f"{frontend.hop_seconds * spec.clock_hz:.0f}; use a longer hop or a smaller model"
        )
    check_estimated_fit(board, compiled.resources)

    progress("Writing Verilog (the first run takes a minute to compile the tools)")
    verilog = generate_board_verilog(compiled, board)
    with make_temporary_directory() as work_directory:
        try:
            progress("Synthesising")
            run_synthesis(verilog, board.family, work_directory)
            progress("Placing and routing")
            resources, fmax_mhz, spram_count = place_and_route(board, pins, work_directory)
            progress("Packing the bitstream")
            bitstream = pack_bitstream(board, work_directory)
        except CheckError as error:
            tool_log = (work_directory / TOOL_LOG_NAME).read_text("utf-8")
            log_path = save_failure_log(output_directory, f"{error}\n{tool_log}")
            raise CheckError(f"{error} (log: {log_path})") from error

    report = BuildReport(
        board=board.name,
        device=board.device,
        bitstream=bitstream_name,
        arch=compiled.core.arch,
        loadable=bool(compiled.core.processor_config),
        mic=spec.mic,
        serial=spec.serial,
        baud=spec.baud,
        outputs=spec.outputs,
        classes=list(model.classes),
        words=list(model.automaton.words if model.automaton else ()),
        logic_cells=resources.cells,
        dsp=resources.dsp,
        block_ram=resources.block_ram,
        spram=spram_count,
        weight_bytes=compiled.core.program.weight_bytes if network else 0,
        lanes=network.config.lanes if network else 0,
        fmax_mhz=round(fmax_mhz, 2),
        clock_mhz=spec.clock_hz / 1e6,
        cycles_per_frame=compiled.resources.cycles,
        cycles_per_inference=compiled.core.cycles_per_inference,
        busy_share=round(compiled.utilization, 4),
        pins={port: pin.number for port, pin in pins.items()},
        active_low=[port for port, pin in pins.items() if pin.active_low],
        mic_clock_hz=microphone.clock_hz,
        mic_parts=list(microphone.parts),
    )
    flash_image = join_flash_image(bitstream, create_boot_image(compiled.core))
    save_build(output_directory, report.to_json(), verilog, flash_image)
    return report


def generate_board_verilog(compiled: CompiledChip, board: Board) -> str:
    """The synthesis input: the top level with the board's ports and pin polarities."""
    core = compiled.core
    pins = assign_pins(board, compiled.spec, len(core.model.classes), core.loads_weights)
    return to_verilog(Top.from_pins(Chip(compiled), pins))
