"""An anomaly detector that is trained on normal audio only.

To first order, the geometric distance is the norm of the filtered difference of two patterns. The
model computes the L1 norm of that difference from the nearest of a few templates.
"""

import numpy as np

from kshw.data.dataset import Dataset
from kshw.data.examples import select_evenly
from kshw.data.long_examples import split_long_examples
from kshw.data.split import split_dataset
from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.vector import Source
from kshw.learn.feature_config import CANDIDATE_SAMPLE_RATES, select_vector_input
from kshw.learn.features import format_dot, noise_gate, round_preserving_sums
from kshw.learn.gd.distance import make_filter_matrix
from kshw.learn.settings import Settings
from kshw.learn.templates import formulas
from kshw.learn.templates.codebooks import modified_lbg
from kshw.learn.templates.config import validate_settings
from kshw.learn.templates.distortions import CITY_BLOCK, Vectors
from kshw.learn.templates.formulas import Definitions
from kshw.learn.templates.training_data import compute_frames, evaluate_formulas
from kshw.model import Argmax, Events, Model

LABEL = "anomaly"
FFT_SIZE, HOP = 512, 256
FRAMES_PER_PATTERN = 8
"""Averaging over this many frames reduces the variance of a noise spectrum."""
SEGMENT_SECONDS = 2
"""Recordings are split into segments, so that even a single one has a validation part."""
MAX_SEGMENTS = 10_000
"""Larger data sets are subsampled, which bounds memory."""
DEFAULT_SIGMA = 1.0
DEFAULT_TEMPLATE_COUNT = 8
MAX_PATTERNS = 20_000
MAX_FILTER_WEIGHT = 7
MAX_FEATURE = 511
THRESHOLD_FACTOR = 1.25
"""The threshold relative to the 99.9th percentile of the validation distances."""


def train_anomaly_detector(dataset: Dataset, settings: Settings) -> Model:
    validate_settings(dataset, settings)
    if settings.frames is not None or settings.parts or settings.effort != 1:
        raise InputError(
            f"{dataset.path}: with one class, gd trains an anomaly detector, "
            "which does not support --frames, --words, --parts or --effort"
        )
    source, define = _define_features(dataset, settings)
    if isinstance(source, FrontEnd):
        dataset = split_long_examples(dataset.resample_audio(source.sample_rate), SEGMENT_SECONDS)
        dataset = dataset.subset(select_evenly(range(len(dataset.examples)), MAX_SEGMENTS))
    train, validation, _ = split_dataset(dataset, seed=settings.seed)
    band_count = len(define["level"])
    taps = make_filter_matrix((band_count,), settings.sigma or DEFAULT_SIGMA)
    rows = round_preserving_sums(taps * MAX_FILTER_WEIGHT / (np.abs(taps).max() or 1))
    define["x"] = [
        formulas.format_clip(f"{format_dot(row, 'level')} / 16", MAX_FEATURE, source)
        for row in rows
    ]

    normal, held_out = (
        _evaluate_patterns(subset, source, define) for subset in (train, validation)
    )
    size = settings.codewords or min(DEFAULT_TEMPLATE_COUNT, max(len(normal) // 10, 1))
    if len(normal) < size or not len(held_out):
        raise InputError(
            f"{dataset.path}: too little normal audio to train and validate {size} templates; "
            "add data, or lower --codewords"
        )
    rng = np.random.default_rng(settings.seed)
    templates = modified_lbg(rng.permutation(normal)[:MAX_PATTERNS], size, rng, CITY_BLOCK)
    distance_terms, distances = formulas.define_city_block_distances(templates, source)
    define |= {**distance_terms, "distance": distances}
    validation_distances = _evaluate_patterns(validation, source, define, "min(distance)")
    percentile = np.quantile(validation_distances, 0.999)
    threshold = float(f"{THRESHOLD_FACTOR * (percentile + band_count / 2) * source.step:.4g}")

    score = "min(distance)"
    if isinstance(source, FrontEnd):
        score = noise_gate(f"delay(1, {score})", "unbroken", 0)
    settings.progress.note(f"The data has one class, so the model reports the rest as {LABEL!r}.")
    events = Events(sensitivity_step=float(f"{threshold / 10:.3g}"))
    about = f"Geometric distance from {size} templates of {dataset.classes[0]}"
    return Model(source, Argmax({LABEL: score}, threshold), define, events, about)


def _define_features(dataset: Dataset, settings: Settings) -> tuple[Source, Definitions]:
    if dataset.rate is None:
        vector = select_vector_input(dataset.spectra)
        return vector, formulas.define_vector_levels(vector, settings.invariant)
    # Anomalies may lie above the bandwidth of the normal audio, so the rate is not reduced.
    frontend = FrontEnd(
        settings.sample_rate or min(dataset.rate, CANDIDATE_SAMPLE_RATES[-1]), FFT_SIZE, HOP
    )
    define = formulas.define_audio_levels(frontend, FRAMES_PER_PATTERN, peak_window=1)
    # Patterns next to digital silence, as at the ends of a file, are invalid and gated out.
    define["weakest"] = f"every({FRAMES_PER_PATTERN}, min(last({FRAMES_PER_PATTERN}, max(band))))"
    define["unbroken"] = formulas.format_offset(
        "min(last(3, weakest))", -frontend.value_range.low - 8, frontend
    )
    return frontend, define


def _evaluate_patterns(
    dataset: Dataset, source: Source, define: Definitions, formula: str | None = None
) -> Vectors:
    """The values of `formula`, or by default of `x`, at each step of `dataset`."""
    expressions = [formula] if formula else [f"x[{i}]" for i in range(len(define["x"]))]
    return evaluate_formulas(
        source, define, expressions, (compute_frames(source, e.samples) for e in dataset.examples)
    )
