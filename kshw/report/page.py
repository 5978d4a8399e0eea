"""A self-contained HTML report of a model on a data set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from kshw.boards import Board
from kshw.data.dataset import Dataset
from kshw.data.examples import select_evenly
from kshw.evaluation.inputs import adapt_inputs
from kshw.evaluation.metrics import Evaluation, describe_metrics
from kshw.evaluation.sweep import sweep_threshold
from kshw.graph.frontend import FrontEnd
from kshw.learn.scoring import evaluate
from kshw.model import Model
from kshw.report import drawings, plots
from kshw.report.evaluation import build_evaluation_record
from kshw.report.figures import encode_data_url, use_plot_style
from kshw.report.inspection import describe_model, format_model_summary, select_notation

MAX_SPECTROGRAM_COUNT = 12
MAX_ERROR_COUNT = 8
MIN_UMAP_EXAMPLE_COUNT = 5
SWEEP_POINT_COUNT = 24


class _Section(NamedTuple):
    title: str
    caption: str
    figures: list[Figure]


def render_report(
    model: Model, name: str, dataset: Dataset, board: Board, umap: bool = False
) -> str:
    """The HTML text. `umap` adds an embedding of the examples, and needs the extra of that name."""
    model, dataset = adapt_inputs(model, dataset)
    result = evaluate(model, dataset)
    with use_plot_style():
        sections = [
            {"title": title, "caption": caption, "images": [*map(encode_data_url, figures)]}
            for title, caption, figures in _build_sections(model, dataset, result, umap)
            if figures
        ]
    templates = Environment(
        loader=PackageLoader("kshw.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html").render(
        name=name,
        data=dataset.path.name,
        summary=format_model_summary(model, board),
        resources=describe_model(model, board),
        metrics=describe_metrics(result),
        result=build_evaluation_record(model, result),
        sections=sections,
    )


def _build_sections(
    model: Model, dataset: Dataset, result: Evaluation, umap: bool
) -> Iterator[_Section]:
    source = model.source
    if result.total and result.negative_hours:
        points = sweep_threshold(model, dataset, _choose_threshold_shifts(model, result))
        caption = (
            "Each point counts the events of the whole recordings at one threshold. "
            "Labels give the value of --sensitivity that selects it."
        )
        figure = plots.plot_detection_tradeoff(model, result, points)
        yield _Section("Misses against false accepts per hour", caption, [figure])
    if isinstance(source, FrontEnd):
        _, first_indices = np.unique(result.targets % (len(result.classes) + 1), return_index=True)
        error_indices = np.flatnonzero((result.targets != result.predictions) & result.is_positive)
        for title, subject, indices, max_count in [
            ("Examples", "The first example of each class", first_indices, MAX_SPECTROGRAM_COUNT),
            ("Errors", "Examples with a wrong top-1 prediction", error_indices, MAX_ERROR_COUNT),
        ]:
            examples = [result.examples[i] for i in select_evenly(indices.tolist(), max_count)]
            figures = [plots.plot_spectrograms(model, source, examples)] if examples else []
            caption = f"{subject}, as the front end's spectrogram. Bars mark events."
            yield _Section(title, caption, figures)
    if model.has_scalar_form:
        caption = "Darker inputs have a larger weight in the scores. White ones are never read."
        yield _Section("Receptive field", caption, [plots.plot_receptive_field(model)])
    if result.examples:
        spectra = plots.compute_example_spectra(source, result.examples)
        caption = (
            "Each audio example contributes the louder half of the frames "
            f"in its first {plots.MAX_PLOTTED_SECONDS} s."
        )
        yield _Section("Mean spectra", caption, [plots.plot_mean_spectra(source, result, spectra)])
        caption = "Each class's margin on its own examples, and in gray on all others."
        yield _Section("Scores", caption, [plots.plot_score_histograms(result)])
        if not result.negative_hours and (det_curve := plots.plot_det_curve(result)):
            caption = "Over the threshold. Each pair of an example and a class is one trial."
            yield _Section("Miss rate against false positive rate", caption, [det_curve])
        if umap and len(spectra) >= MIN_UMAP_EXAMPLE_COUNT:
            caption = "UMAP of the examples' mean spectra, normalized for gain."
            yield _Section("Embedding", caption, [plots.plot_embedding(result, spectra)])
    circuit = drawings.draw_circuit(model, select_notation(source))
    yield _Section("Circuit", "Data flows from top to bottom.", [circuit])
    caption = "Arrows point to the greater value. An open dot is an output that is pruned."
    yield _Section("Sorting networks", caption, drawings.draw_quantile_networks(model))


def _choose_threshold_shifts(model: Model, result: Evaluation) -> list[int]:
    """Shifts in LSB, ascending, that span the positives' margins and include 0."""
    margins = result.scores[result.is_positive, result.targets[result.is_positive]]
    low, high = np.quantile(margins / model.source.step, [0.01, 0.9])
    padding = max(abs(high), high - low, SWEEP_POINT_COUNT) / 2
    shifts = np.linspace(min(low, -padding), max(high, 0) + padding / 4, SWEEP_POINT_COUNT)
    return sorted({0, *shifts.round().astype(int).tolist()})
