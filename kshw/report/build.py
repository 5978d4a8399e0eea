"""The summary that `kshw build` prints."""

from pathlib import Path

from kshw.boards import Board
from kshw.flow.build import BuildReport
from kshw.report.boards import format_wiring_rows


def format_build_summary(report: BuildReport, board: Board, directory: Path) -> str:
    capacity = board.capacity
    network_rows = {
        "Weights": f"{report.weight_bytes} bytes in {'SPRAM' if report.spram else 'block RAM'}",
        "Inference": f"{report.cycles_per_inference} clocks, with --lanes {report.lanes}",
    }
    rows = {
        "Back end": report.arch + (", loadable" if report.loadable else ""),
        "Logic cells": f"{report.logic_cells} of {capacity.cells}",
        "DSPs": f"{report.dsp} of {capacity.dsp}",
        "Block RAMs": f"{report.block_ram} of {capacity.block_ram}",
        **(network_rows if report.lanes else {}),
        "Fmax": f"{report.fmax_mhz:.1f} MHz, for a clock of {report.clock_mhz:g} MHz",
        "Busy": f"{report.busy_share:.0%}, and up to {report.cycles_per_frame} clocks a frame",
        **format_wiring_rows(
            board, report.mic, report.mic_parts, report.mic_clock_hz, report.outputs
        ),
        "Bitstream": str(directory / report.bitstream),
    }
    return "\n".join(f"{name:<13}{value}" for name, value in rows.items())
