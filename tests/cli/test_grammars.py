import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from kshw.boards import load_board
from kshw.compiler.driver import compile_chip, compile_for_board
from kshw.flow.live import connection as link_module
from kshw.flow.run import recognise_phrases
from kshw.flow.simulation.harness import SimulatedChip, open_virtual_port
from kshw.flow.tools.verilog import to_verilog
from kshw.hdl.chip.system import Chip
from kshw.model import load_model
from kshw.sequence import attach_automaton, load_language
from tests.phrases import MODEL, generate_tones, make_language

EXAMPLES = Path(__file__).parents[2] / "examples" / "grammars"
RULES = "/** @pause 0.05 @longest 0.07 */ public <s> = w (c | d); <w> = a b;"
AUDIO = generate_tones(".abc..ab.d", seconds=0.04)
RUN = ("run", "model.toml", "audio.wav", "--grammar", "rules.jsgf")


@pytest.fixture
def kshw(kshw):
    MODEL.save("model.toml")
    Path("rules.jsgf").write_text(RULES)
    Path("nested.jsgf").write_text("public <s> = a [<s>] b;")
    soundfile.write("audio.wav", AUDIO, 8000)
    return kshw


def parse_records(result):
    status, out, err = result
    assert status == 0, err
    return [json.loads(line) for line in out.splitlines()]


def test_run_prints_phrases(kshw):
    first, second = parse_records(kshw(*RUN, "--json"))
    assert list(first) == ["file", "start", "end", "words", "times", "tree"]
    assert (first["words"], second["tree"]) == (["w", "c"], "(s (w a b) d)")
    np.testing.assert_allclose(first["times"], [[0.04, 0.12], [0.12, 0.16]], atol=0.015)
    assert kshw(*RUN)[1].splitlines()[1].endswith("\tw d")


def test_run_prints_n_best_parses(kshw):
    best, worse, *_ = parse_records(kshw(*RUN, "--best", "2", "--json"))
    assert (best["rank"], best["words"], worse["rank"]) == (1, ["w", "c"], 2)
    assert best["cost"] < worse["cost"]


def test_words_are_written_as_labels_and_scored(kshw):
    assert kshw(*RUN, "--labels", "audacity", "--out", ".")[0] == 0
    assert Path("audio.txt").read_text().split()[2::3] == ["w", "c", "w", "d"]
    Path("speech.csv").write_text("path,transcript\naudio.wav,w d\n")
    for data, errors, words in (("audio.wav", 0, 4), ("speech.csv", 2, 2)):
        [score] = parse_records(
            kshw("eval", "model.toml", data, "--grammar", "rules.jsgf", "--json")
        )
        assert (score["word_errors"], score["words"], score["total"]) == (errors, words, 1)
    assert "2 in 2 words" in kshw("eval", "model.toml", "speech.csv", "--grammar", "rules.jsgf")[1]


@pytest.mark.parametrize(
    "args, message",
    [
        ((*RUN, "--frames"), "choose one"),
        ((*RUN, "--best", "0"), "1 to 20"),
        ((*RUN, "--best", "2", "--on", "rtl"), "--on golden"),
        ((*RUN[:-1], "missing.jsgf"), "cannot read missing.jsgf"),
        ((*RUN[:-1], "nested.jsgf", "--on", "rtl"), "nested.jsgf, line 1: <s> is recursive"),
        (("build", "model.toml", "--grammar", "nested.jsgf"), "<s> is recursive"),
        (("build", "model.toml", "--grammar", "rules.jsgf", "--serial", "none"), "--serial"),
    ],
)
def test_invalid_options_exit_with_status_2(kshw, args, message):
    status, out, err = kshw(*args)
    assert (status, out) == (2, "")
    assert message in err


def get_expected_chip_records(kshw):
    first, second = parse_records(kshw(*RUN, "--json"))
    return [first | {"tree": None}, second | {"tree": None}]


@pytest.mark.slow
def test_rtl_agrees_with_the_parser(kshw):
    assert parse_records(kshw(*RUN, "--json", "--on", "rtl")) == get_expected_chip_records(kshw)


@pytest.fixture(scope="module")
def compiled():
    spec = replace(load_board("icebreaker").spec(), startup_scale=2 / 4096)
    return SimulatedChip(
        to_verilog(Chip(compile_chip(attach_automaton(make_language(RULES)), spec, "folded"))), spec
    )


@pytest.fixture
def chip(compiled, monkeypatch):
    monkeypatch.setattr(link_module, "TIMEOUT_SECONDS", 30.0)
    compiled.power_cycle()
    return compiled


@pytest.mark.slow
def test_listen_prints_the_phrases_of_the_microphone(kshw, chip):
    chip.enqueue_samples(np.tile(generate_tones("abc..", seconds=0.04), 200))
    with open_virtual_port(chip) as port:
        options = ("--grammar", "rules.jsgf", "--port", port, "--seconds", "0.4", "--json")
        actual = parse_records(kshw("listen", "model.toml", *options))
    assert actual[-1]["words"] == ["w", "c"]


@pytest.mark.slow
def test_a_board_agrees_with_the_parser(kshw, chip):
    with open_virtual_port(chip) as port:
        on_board = ("--json", "--on", "board", "--port", port)
        assert parse_records(kshw(*RUN, *on_board)) == get_expected_chip_records(kshw)
        Path("rules.jsgf").write_text(RULES.replace("| d", ""))
        status, _, err = kshw(*RUN, *on_board)
        assert status == 2
        assert "build and flash" in err


@pytest.mark.parametrize(
    "model, grammar",
    [
        ("commands", "commands"),
        ("digits", "digits"),
        ("yes-no", "answers"),
        (EXAMPLES / "events.toml", "events"),
        (EXAMPLES / "lengths.toml", "lengths"),
    ],
)
@pytest.mark.slow
def test_example_grammars_fit_the_icebreaker(model, grammar):
    board = load_board("icebreaker")
    example = attach_automaton(load_language(load_model(str(model)), EXAMPLES / f"{grammar}.jsgf"))
    compiled = compile_for_board(example, board)
    assert compiled.meets_real_time
    assert compiled.resources.block_ram <= board.capacity.block_ram


@pytest.mark.slow
def test_real_commands(real_data, tmp_path):
    commands = load_language(load_model("commands"), EXAMPLES / "commands.jsgf")
    go, left = (sorted((real_data / "commands/test" / w).iterdir())[:10] for w in ("go", "left"))
    correct_count = 0
    for paths in zip(go, left, strict=True):
        samples = np.concatenate([soundfile.read(path)[0] for path in paths])
        soundfile.write(tmp_path / "speech.wav", samples, 16_000)
        phrases = recognise_phrases(commands, tmp_path / "speech.wav")
        correct_count += [str(phrase.tree) for phrase in phrases] == [
            "(move go (direction (side left)))"
        ]
    assert correct_count >= 5
