"""Formulas shared by template models: input features, and word scores from codeword scores.

All durations are in steps, which are the updates of the definition `level`.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source
from kshw.learn.features import format_dot, mel_bands
from kshw.learn.templates.distortions import Vectors

Definitions = dict[str, str | Sequence[str]]

BAND_COUNT = 24
DYNAMIC_RANGE_NATS = 7.5
"""Bands are clamped to this range (65 dB) below the running peak."""
PEAK_WINDOW_STEPS = 24
MAX_VECTOR_LEVELS = 2048
"""Vector inputs are scaled to at most this many LSB, about the resolution of audio features."""

CITY_BLOCK_LEVELS = 12
MAX_STEP_SCORE = 255
DURATIONS = (1, 2, 3, 5, 8, 13)
"""The allowed durations of a word state. Each is the sum of the previous two: one addition."""

PEAK_DELAY_STEPS = 4
"""The look-ahead in which a word's score must not rise for it to be unpenalized."""
PEAK_HOLD_STEPS = 12
OFF_PEAK_WEIGHT = 4


def define_audio_levels(
    frontend: FrontEnd, period: int, peak_window: int = PEAK_WINDOW_STEPS
) -> Definitions:
    """Define `level`: mel bands averaged over `period` frames, normalized to a running peak."""
    define: Definitions = {"band": mel_bands(frontend, BAND_COUNT)}
    band_list = "band"
    if period > 1:
        band_list = "smooth"
        define[band_list] = [
            f"every({period}, mean(last({period}, band[{i}])))" for i in range(BAND_COUNT)
        ]
    define["loudest"] = f"max({band_list})"
    define["quiet"] = f"max(last({peak_window}, loudest)) - {DYNAMIC_RANGE_NATS}"
    define["level"] = [
        f"min(max({band_list}[{i}] - quiet, 0), {DYNAMIC_RANGE_NATS})" for i in range(BAND_COUNT)
    ]
    return define


def define_vector_levels(source: Source, invariant: bool) -> Definitions:
    """Define `level`: zero-centred means over equal ranges of a vector input."""
    edges = np.linspace(0, source.size, min(source.size, BAND_COUNT) + 1).round().astype(int)
    bands = [f"mean(s[{low}:{high}])" for low, high in pairwise(edges)]
    low, high = source.value_range
    middle = "mean(band)" if invariant else format_constant((low + high) / 2, source)
    divisor = 1 << ((high - low) // MAX_VECTOR_LEVELS).bit_length()
    levels = [f"(band[{i}] - middle) / {divisor}" for i in range(len(bands))]
    return {"band": bands, "middle": middle, "level": levels}


def define_advantages(codeword_scores: Sequence[str], sizes: Sequence[int]) -> Definitions:
    """Define `advantage`: each codebook's best score minus the last (background) codebook's."""
    edges = np.cumsum([0, *sizes])
    return {
        "match": codeword_scores,
        "best": [f"max(match[{low}:{high}])" for low, high in pairwise(edges)],
        "advantage": [f"best[{i}] - best[{len(sizes) - 1}]" for i in range(len(sizes) - 1)],
    }


def define_step_scores(count: int, divisor: int, source: Source) -> Definitions:
    """Define `gain`: the advantages, scaled and clipped to bound the influence of one step."""
    scaled = (f"advantage[{i}] / {divisor}" for i in range(count))
    return {"gain": [format_clip(formula, MAX_STEP_SCORE, source) for formula in scaled]}


def define_word_scores(
    class_count: int, state_count: int, source: Source
) -> tuple[Definitions, list[str]]:
    """Each class's semi-Markov Viterbi score for a word that ends at the current step.

    `gain` is state-major: the first state of every class, then the second, and so on.
    """
    count = class_count * state_count
    define: Definitions = {}
    totals = {1: "gain"}
    for shorter, duration in pairwise(DURATIONS):
        totals[duration] = f"total{duration}"
        define[totals[duration]] = [
            f"{totals[shorter]}[{i}] + delay({shorter}, {totals[duration - shorter]}[{i}])"
            for i in range(count)
        ]
    for state in range(state_count):
        define[f"path{state}"] = [
            _format_path_extension(totals, state, k, class_count) for k in range(class_count)
        ]

    # An event starts when a score exceeds the threshold. Scores are therefore penalized away from
    # their peak, so that the onset of one word is not detected as another.
    path = f"path{state_count - 1}"
    define["leader"] = f"max({path})"
    define["off_peak"] = f"max(last({PEAK_HOLD_STEPS}, leader)) - delay({PEAK_DELAY_STEPS}, leader)"
    define["penalty"] = f"{OFF_PEAK_WEIGHT} * {format_clip('off_peak', 2 * MAX_STEP_SCORE, source)}"
    scores = [f"delay({PEAK_DELAY_STEPS}, {path}[{k}]) - penalty" for k in range(class_count)]
    return define, scores


def _format_path_extension(
    totals: dict[int, str], state: int, target: int, class_count: int
) -> str:
    predecessor = " + delay({}, " + f"path{state - 1}[{target}])" if state else ""
    index = state * class_count + target
    candidates = (
        f"{name}[{index}]{predecessor.format(duration)}" for duration, name in totals.items()
    )
    return f"max({', '.join(candidates)})"


def define_city_block_distances(
    codewords: Vectors, source: Source
) -> tuple[Definitions, list[str]]:
    """Half the L1 distance from `x` to each codeword, using `|x - c| = 2 max(x, c) - x - c`.

    The codewords are quantised to a common coarse grid, so that they share the terms `max(x, c)`.
    """
    grid_spacing = 2 * max(round(np.median(np.ptp(codewords, axis=0)) / CITY_BLOCK_LEVELS / 2), 1)
    rounded = grid_spacing * np.rint(codewords / grid_spacing)
    terms = sorted({(level, i) for row in rounded for i, level in enumerate(row)})
    term_indices = {term: index for index, term in enumerate(terms)}
    define: Definitions = {
        "raised": [f"max(x[{i}], {format_constant(level, source)})" for level, i in terms],
        "half_total": f"{format_dot([1] * codewords.shape[1], 'x')} / 2",
    }
    sums = (
        " + ".join(f"raised[{term_indices[c, i]}]" for i, c in enumerate(row)) for row in rounded
    )
    return define, [
        format_offset(f"{total} - half_total", -row.sum() / 2, source)
        for total, row in zip(sums, rounded, strict=True)
    ]


def format_clip(formula: str, max_magnitude: int, source: Source) -> str:
    """`formula`, saturated at plus and minus `max_magnitude` LSB."""
    limit = format_constant(max_magnitude, source)
    return f"min(max({formula}, -{limit}), {limit})"


def format_constant(value_lsb: float, source: Source) -> str:
    """The shortest decimal, in the units of `s`, that quantises to `round(value_lsb)`."""
    rounded = round(value_lsb)
    texts = (
        np.format_float_positional(rounded * source.step, decimals, trim="-")
        for decimals in range(99)
    )
    return next(text for text in texts if abs(float(text) / source.step - rounded) < 0.4)


def format_offset(formula: str, offset_lsb: float, source: Source) -> str:
    return f"{formula} {'-' if offset_lsb < 0 else '+'} {format_constant(abs(offset_lsb), source)}"
