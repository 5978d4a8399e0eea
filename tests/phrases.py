"""Synthetic margins and random grammars for the tests of the segmenter and the decoders."""

import numpy as np
from hypothesis import strategies as st

from kshw.golden.decision import EventDetector
from kshw.golden.results import Steps
from kshw.graph.frontend import STEP, FrontEnd
from kshw.model import Argmax, Events, Model
from kshw.sequence import Language, parse_grammar

LABELS = "abcd"
UNIT = 16
"""One unit of cost, in LSB."""
MODEL = Model(
    FrontEnd(sample_rate=8000, fft_size=128, hop=80),
    Argmax({label: f"s[{8 * k + 8}] - s[60] - 3" for k, label in enumerate(LABELS)}),
    events=Events(sensitivity_step=2 * UNIT * STEP),
)
"""Its steps take 10 ms, and its classes are tones of 500, 1,000, 1,500 and 2,000 Hz."""


def make_language(text, model=MODEL):
    return Language(model, parse_grammar(text, model.classes))


def make_steps(margins):
    return Steps(margins, *EventDetector(0).push(margins))


def make_steps_from_text(text):
    """One step a character: a letter is that class, and anything else a gap. For an uppercase
    letter, the next class is a close second."""
    margins = np.full((len(text), len(LABELS)), -20 * UNIT)
    for step, letter in enumerate(text):
        if (index := LABELS.find(letter.lower())) >= 0:
            margins[step, index] = 10 * UNIT
            if letter.isupper():
                margins[step, (index + 1) % len(LABELS)] = 8 * UNIT
    return make_steps(margins)


def stretch_text(text, repeat_count=5):
    return make_steps_from_text("".join(letter * repeat_count for letter in text))


def generate_tones(text, seconds=0.08):
    """Audio that `MODEL` labels with each letter for `seconds`."""
    numbers = np.repeat([LABELS.find(letter) + 1 for letter in text], round(8000 * seconds))
    return (8000 * np.sin(2 * np.pi * numbers * np.arange(len(numbers)) / 16)).astype(np.int16)


def generate_random_steps(seed, run_count, max_length=8, pause=0):
    """Runs of noisy margins with many ties, and occasional gaps of `pause` steps."""
    rng = np.random.default_rng(seed)
    means = rng.integers(-14, 8, (run_count, len(LABELS)))
    lengths = rng.integers(1, max_length + 1, run_count)
    if pause:
        is_pause = rng.random(run_count) < 0.08
        means[is_pause & (rng.random(run_count) < 0.7)], lengths[is_pause] = -9, pause
    levels = means.repeat(lengths, axis=0) + rng.integers(-2, 3, (lengths.sum(), len(LABELS)))
    return make_steps(levels * UNIT + rng.integers(UNIT, size=levels.shape))


def draw_expansions(*names, tags=True):
    """The right-hand sides of rules, which may use `names` as well as the labels."""
    forms = ["({} {})", "({} | {})", "(/5/ {} | /1/ {})", "([{}] {})", "({}+ {})", "({} {}*)"]
    forms += ["({}{{long}} {}{{short}})"] * tags
    return st.recursive(
        st.sampled_from([*LABELS, *names]),
        lambda inner: st.builds(str.format, st.sampled_from(forms), inner, inner),
        max_leaves=5,
    )


finite_grammars = st.builds(
    "public <s> = {}; public <t> = {}; <r> = {}; <w> = {};".format,
    draw_expansions("<r>", "w"),
    draw_expansions("<r>", "w"),
    draw_expansions("w"),
    draw_expansions(),
)
