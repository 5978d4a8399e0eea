"""Plots of a model and its results on a data set."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from kshw.data.examples import Example, slice_padded
from kshw.evaluation.metrics import REJECT, Evaluation
from kshw.evaluation.spotting import stream_recording
from kshw.evaluation.sweep import OperatingPoint
from kshw.golden.chip import GoldenChip, count_flush_samples
from kshw.golden.frontend import spectrogram
from kshw.golden.results import iter_events
from kshw.graph.frontend import FrontEnd
from kshw.graph.nodes import Graph, Op
from kshw.graph.vector import Source
from kshw.model import Model
from kshw.report.inspection import DECIBELS_PER_NAT

FIGURE_WIDTH = 9.5
GRID_COLUMN_COUNT = 4
DYNAMIC_RANGE_DB = 70
MAX_PLOTTED_SECONDS = 10
MAX_EMBEDDED_COUNT = 2000
LABEL_SPACING = (0.06, 0.08)
"""The minimum distance between annotations, as fractions of the axes' width and height."""


def plot_spectrograms(model: Model, frontend: FrontEnd, examples: Sequence[Example]) -> Figure:
    figure, panels = _create_grid(len(examples), 1.9)
    chip = GoldenChip(model)
    for axes, example in zip(panels, examples, strict=True):
        samples = example.view[: MAX_PLOTTED_SECONDS * frontend.sample_rate]
        length = max(len(samples), frontend.fft_size)
        levels = _compute_spectrogram(frontend, samples) * DECIBELS_PER_NAT
        seconds, nyquist_khz = length / frontend.sample_rate, frontend.sample_rate / 2000
        floor = levels.max() - DYNAMIC_RANGE_DB
        extent = (0, seconds, 0, nyquist_khz)
        axes.imshow(levels.T, "Greys", aspect="auto", origin="lower", extent=extent, vmin=floor)
        padding = length - len(samples) + count_flush_samples(model)
        detections = list(iter_events(model, stream_recording(chip, samples, padding)))
        for event in detections:
            color = _get_color(model.classes.index(event.label))
            axes.axvspan(event.start, event.end, ymin=0.86, color=color, alpha=0.6, linewidth=0)
        if detections:
            longest = max(detections, key=lambda event: event.end - event.start)
            axes.text(
                (longest.start + longest.end) / 2, 0.89 * nyquist_khz, longest.label, ha="center"
            )
            axes.set_xlim(0, max(seconds, detections[-1].end))
        axes.set_title(example.label)
    figure.supxlabel("seconds")
    figure.supylabel("kHz")
    return figure


def plot_receptive_field(model: Model) -> Figure:
    figure, (axes,) = _create_grid(1, 3)
    source, relevances = model.source, _compute_input_relevance(model.graph)
    step, x_label = 1.0, "frames before the decision"
    if isinstance(source, FrontEnd):
        step, x_label = source.hop_seconds * 1000, "ms before the decision"
    bin_width, y_label = _get_bin_axis(source)
    extent = (
        -step / 2,
        (relevances.shape[1] - 0.5) * step,
        -bin_width / 2,
        (source.size - 0.5) * bin_width,
    )
    used = np.ma.masked_equal(np.sqrt(relevances), 0)
    axes.imshow(
        used,
        "Blues",
        aspect="auto",
        origin="lower",
        extent=extent,
        vmin=-0.3 * relevances.max() ** 0.5,
        interpolation="none",
    )
    axes.invert_xaxis()
    axes.set(xlabel=x_label, ylabel=y_label)
    if relevances.shape[1] == 1:
        axes.set_xticks([0])
    return figure


def plot_mean_spectra(source: Source, result: Evaluation, spectra: NDArray[np.float64]) -> Figure:
    figure, (axes,) = _create_grid(1, 3.2)
    bin_width, x_label = _get_bin_axis(source)
    scale, y_label = (DECIBELS_PER_NAT, "dB") if isinstance(source, FrontEnd) else (1, "value")
    for target, name in _list_plotted_classes(result):
        mean = spectra[result.targets == target].mean(axis=0) * scale
        axes.plot(np.arange(source.size) * bin_width, mean, color=_get_color(target), label=name)
    axes.set(xlabel=x_label, ylabel=y_label)
    _add_legend(figure, result)
    return figure


def plot_score_histograms(result: Evaluation) -> Figure:
    figure, panels = _create_grid(len(result.classes), 1.6)
    for target, (axes, name) in enumerate(zip(panels, result.classes, strict=True)):
        scores, is_target = result.scores[:, target], result.targets == target
        edges = np.histogram_bin_edges(scores, 30)
        for mask, color in ((~is_target, REJECT), (is_target, target)):
            counts, _ = np.histogram(scores[mask], edges)
            axes.stairs(
                counts / max(int(counts.sum()), 1),
                edges,
                fill=True,
                alpha=0.7,
                color=_get_color(color),
            )
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(title=name, yticks=[])
    figure.supxlabel("margin above the threshold")
    return figure


def plot_detection_tradeoff(
    model: Model, result: Evaluation, points: Sequence[OperatingPoint]
) -> Figure:
    """Miss rate against false accepts per hour. `points` ascend in shift, and include 0."""
    figure, (axes,) = _create_grid(1, 3.6)
    # Below some threshold, events merge into a few long ones and the count falls again.
    peak = max(points, key=lambda point: point.false_accepts)
    points = [point for point in points if point.shift >= min(peak.shift, 0)]
    rates = [point.false_accepts / result.negative_hours for point in points]
    miss_percents = [100 * point.misses / result.total for point in points]
    axes.plot(rates, miss_percents, ".-", clip_on=False)
    # The axis is linear below the rate of a single false accept.
    resolution = 10 ** np.floor(np.log10(1 / result.negative_hours))
    axes.set_xscale("symlog", linthresh=resolution, linscale=0.3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set(xlabel="false accepts per hour", ylabel="misses", ylim=(0, 100))
    axes.set_xlim(0, 2 * max(*rates, 1 / result.negative_hours))
    axes.grid(color="0.92")
    labelled: list[NDArray[np.float64]] = []
    to_axes = axes.transData + axes.transAxes.inverted()
    positions = dict(zip(points, zip(rates, miss_percents, strict=True), strict=True))
    for point in sorted(points, key=lambda point: abs(point.shift)):
        position = positions[point]
        if point.shift == 0:
            axes.plot(*position, "o", color="black", clip_on=False, label="current threshold")
        location = to_axes.transform(position)
        is_clear = all((np.abs(location - other) > LABEL_SPACING).any() for other in labelled)
        if is_clear and (step := model.events.sensitivity_step):
            labelled.append(location)
            sensitivity = model.events.sensitivity - point.shift * model.source.step / step
            axes.annotate(f"{sensitivity:.3g}", position, (5, 5), textcoords="offset points")
    axes.legend(frameon=False)
    return figure


def plot_det_curve(result: Evaluation) -> Figure | None:
    """Each pair of an example and a class is one trial. None if only one outcome occurs."""
    is_target = (result.targets[:, None] == np.arange(len(result.classes))).ravel()
    if is_target.all() or not is_target.any():
        return None
    figure, (axes,) = _create_grid(1, 3.2)
    false_positive_rates, true_positive_rates, _ = roc_curve(is_target, result.scores.ravel())
    is_accepted = result.scores.ravel() > 0
    operating_point = (
        100 * is_accepted[~is_target].mean(),
        100 * (1 - is_accepted[is_target].mean()),
    )
    axes.plot(100 * false_positive_rates, 100 * (1 - true_positive_rates))
    axes.plot(*operating_point, "o", color="black", clip_on=False)
    axes.annotate("current threshold", operating_point, (6, 6), textcoords="offset points")
    axes.set_xscale("symlog", linthresh=0.1)
    axes.set_yscale("symlog", linthresh=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}%")
    axes.set(xlabel="false positives", ylabel="misses", xlim=(0, 100), ylim=(0, 100))
    return figure


def plot_embedding(result: Evaluation, spectra: NDArray[np.float64]) -> Figure:
    """Raises ImportError without the `umap` extra."""
    from umap import UMAP

    sampled = np.random.default_rng(0).permutation(len(spectra))[:MAX_EMBEDDED_COUNT]
    normalized = spectra[sampled] - spectra[sampled].mean(axis=1, keepdims=True)
    neighbor_count = min(15, len(sampled) - 1)
    reducer = UMAP(
        neighbor_count, init="random", random_state=0, n_jobs=1, compatibility_layout=True
    )
    points = reducer.fit_transform(normalized)
    figure, (axes,) = _create_grid(1, 4.5)
    for target, name in _list_plotted_classes(result):
        x, y = points[result.targets[sampled] == target].T
        axes.scatter(x, y, s=9, color=_get_color(target), label=name, rasterized=True)
    axes.set(xticks=[], yticks=[])
    _add_legend(figure, result)
    return figure


def compute_example_spectra(source: Source, examples: Sequence[Example]) -> NDArray[np.float64]:
    """Shape (examples, bins): the mean of the louder half of the plotted frames."""
    if not isinstance(source, FrontEnd):
        return np.array([example.samples[0] for example in examples], float)
    spectra = []
    for example in examples:
        frames = _compute_spectrogram(
            source, example.view[: MAX_PLOTTED_SECONDS * source.sample_rate]
        )
        peaks = frames.max(axis=1)
        spectra.append(frames[peaks >= np.median(peaks)].mean(axis=0))
    return np.array(spectra)


def _compute_spectrogram(frontend: FrontEnd, samples: NDArray) -> NDArray[np.floating]:
    padded = slice_padded(samples, 0, max(len(samples), frontend.fft_size))
    return spectrogram(frontend, padded) * frontend.step


def _compute_input_relevance(graph: Graph) -> NDArray[np.float64]:
    """Shape (bins, age in frames): output weight, propagated back in proportion to |weights|."""
    age_count = graph.memory_frames + 1
    relevances = {output: np.eye(1, age_count)[0] for output in graph.outputs}
    inputs = np.zeros((graph.source.size, age_count))
    for index, node in reversed(list(enumerate(graph.nodes))):
        relevance = relevances.pop(index)
        if node.op is Op.INPUT:
            inputs[node.constant] = relevance
        weights = np.abs(node.weights or [1] * len(node.operands))
        for tap, weight in zip(node.operands, weights / max(weights.sum(), 1), strict=True):
            delayed = np.roll(relevance, tap.delay * graph.nodes[tap.node].period)
            relevances[tap.node] = relevances.get(tap.node, 0) + weight * delayed
    return inputs


def _create_grid(count: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, GRID_COLUMN_COUNT)
    rows = -(-count // columns)
    figure = Figure((FIGURE_WIDTH, height * rows + 0.3 * (count > 1)))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _get_bin_axis(source: Source) -> tuple[float, str]:
    return (source.bin_hz, "Hz") if isinstance(source, FrontEnd) else (1, "element")


def _list_plotted_classes(result: Evaluation) -> list[tuple[int, str]]:
    classes = [*enumerate(result.classes), (REJECT, "(negatives)")]
    return [(target, name) for target, name in classes if (result.targets == target).any()]


def _add_legend(figure: Figure, result: Evaluation) -> None:
    figure.legend(loc="outside right upper", ncols=1 + len(result.classes) // 15, frameon=False)


def _get_color(target: int) -> tuple[float, ...]:
    # tab20 pairs each color with a lighter one; the first ten classes get the darker ones.
    return (
        (0.75,) * 3 if target == REJECT else colormaps["tab20"](2 * target % 20 + target // 10 % 2)
    )
