"""Seeded random chips of every kind, and their resource usage according to nextpnr."""

from typing import NamedTuple

import numpy as np

from kshw import algebra as ks
from kshw.boards import Board, load_board
from kshw.compiler.driver import compile_for_board
from kshw.flow.build import generate_board_verilog
from kshw.flow.tools.sizing import measure_size
from kshw.graph.frontend import FFT_SIZES, FrontEnd
from kshw.model import Argmax, Events, Model
from kshw.spec.chip import ChipSpec
from tests.expressions import DELAYS, FRAME_OPERATORS, TIME_OPERATORS, make_random_expressions

KINDS = ("formulas", "network", "formulas with time", "parallel", "fast network")


class ChipCase(NamedTuple):
    model: Model
    board: Board
    spec: ChipSpec
    arch: str = "auto"

    def compile(self):
        return compile_for_board(self.model, self.board, self.spec, self.arch)

    def measure_resources(self):
        verilog = generate_board_verilog(self.compile(), self.board)
        return measure_size(verilog, self.board.family)


def generate_random_chip(seed):
    """`seed` cycles through `KINDS`, and seeds all other choices."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]

    def choose_option(*options):
        return options[rng.integers(len(options))]

    fft_size, class_count = choose_option(*FFT_SIZES), int(rng.integers(2, 7))
    source = FrontEnd(16_000, fft_size, fft_size * choose_option(4, 5, 8) // 8)
    board = load_board(choose_option("icebreaker", "icebreaker", "icestick"))
    if kind == "fast network":
        source, board = FrontEnd(16_000, 64, 16), load_board("icebreaker")
    if kind.endswith("network"):
        scores = _create_network(
            rng, int(rng.integers(8, 24)), choose_option(4, 8, 128), class_count
        )
    else:
        extra = {"formulas": (), "parallel": DELAYS}.get(kind, TIME_OPERATORS)
        operators = FRAME_OPERATORS + extra
        scores = make_random_expressions(seed, source.size, operators=operators, count=class_count)
    named = {f"class{index}": score for index, score in enumerate(scores)}
    model = Model(source, Argmax(named), events=Events(hold=choose_option(0, 0.05, 0.1)))
    options = (
        choose_option("i2s", "pdm"),
        choose_option("full", "results", "none"),
        choose_option("none", "latch"),
    )
    return ChipCase(
        model, board, board.spec(*options), "parallel" if kind == "parallel" else "folded"
    )


def _create_network(rng, width, max_weight, class_count):
    def create_dense_layer(output_count, inputs):
        rows = rng.integers(-max_weight, max_weight, (output_count, len(inputs)))
        return [ks.dot(row, inputs) / (4 * max_weight) for row in rows]

    layer = [ks.maximum(ks.s[k : k + 3]) - ks.s[1] for k in range(2, 2 + width)]
    for kernel_size in rng.integers(2, 5, 2).tolist():
        layer = [
            ks.minimum(ks.maximum(x, 0), 5)
            for x in create_dense_layer(width, ks.last(kernel_size, layer))
        ]
    return create_dense_layer(class_count, layer)
