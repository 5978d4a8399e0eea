import re

import numpy as np
import pytest

from kshw.algebra.analysis import is_volume_invariant
from kshw.boards import load_board
from kshw.compiler.processor.compiler import compile_program
from kshw.data.audio import read_audio
from kshw.data.dataset import load_dataset
from kshw.data.streams import join_clips
from kshw.evaluation.spotting import score_stream
from kshw.golden.evaluator import Evaluator
from kshw.learn import Settings
from kshw.learn.budget import check_budget
from kshw.learn.scoring import evaluate
from kshw.model import load_model
from kshw.report.inspection import describe_model, format_model_summary
from tests.expressions import make_random_frames
from tests.interpreter import run_program

REQUIREMENTS = {
    "yes-no": ("icebreaker", 4000, "commands", 0.95),
    "yes-no-lite": ("icestick", 4000, "commands", 0.95),
    "commands": ("icebreaker", 4000, "commands", 0.9),
    "digits": ("icebreaker", 2000, "digits", 0.99),
}


@pytest.mark.parametrize("name", REQUIREMENTS)
def test_model_fits_board_is_volume_invariant_and_credits_its_data(name):
    model, (board, max_bytes, _, _) = load_model(name), REQUIREMENTS[name]
    assert not check_budget(model, Settings(board=load_board(board), max_bytes=max_bytes))
    assert is_volume_invariant(*model.expressions.values())
    assert "CC BY" in model.about


@pytest.mark.slow
@pytest.mark.parametrize("name", REQUIREMENTS)
def test_model_accuracy_meets_minimum(name, real_data):
    model, (_, _, task, min_accuracy) = load_model(name), REQUIREMENTS[name]
    test = load_dataset(real_data / task / "test")
    in_vocabulary = test.subset(
        index for index, example in enumerate(test.examples) if example.label in model.classes
    )
    assert evaluate(model, in_vocabulary).accuracy >= min_accuracy


@pytest.mark.slow
def test_yes_no_recall_and_false_accepts_in_noise(real_data):
    model, rate = load_model("yes-no"), 16_000
    clips = load_dataset(real_data / "commands" / "test").examples
    noise = read_audio(real_data / "noise" / "test" / "doing_the_dishes.flac", rate)
    score = score_stream(model, join_clips(clips, rate, np.random.default_rng(0), noise=noise))
    assert score.detection_rate >= 0.85
    assert score.oov_trigger_rate <= 0.03


@pytest.mark.parametrize("name", REQUIREMENTS)
def test_compiled_program_matches_scalar_graph(name):
    graph = load_model(name).graph
    frames = make_random_frames(0, graph.source, 3 * graph.period)
    actual = list(run_program(compile_program(graph), frames.ravel().tolist()))
    assert actual == Evaluator(graph).push(frames).ravel().tolist()


def test_inspect_lists_layers_with_their_program_bytes():
    model, board = load_model("yes-no"), load_board("icebreaker")
    report = describe_model(model, board)
    layers = {layer["name"]: layer for layer in report["layers"]}
    assert (layers["conv1"]["shape"], layers["scores"]["period"]) == ((16, 24), 4)
    assert 0.9 < sum(layer["bytes"] for layer in layers.values()) / report["model_bytes"] < 1
    assert re.search(
        r"conv1 +conv2d +x +16x24 +1 +\d+ +\d+ +\d+\n", format_model_summary(model, board)
    )
