"""The summary that `kshw import` prints."""

from pathlib import Path

from kshw.graph.frontend import FrontEnd
from kshw.importers.calibration import QuantizationReport
from kshw.importers.pipeline import ImportResult


def format_import_summary(result: ImportResult, output: Path) -> str:
    model, source = result.model, result.model.source
    network = model.tensor_graph.network
    assert network
    lines = [
        f"Wrote {output}: {network.weight_count:,} int8 weights in {len(network.layers)} layers",
        f"Classes: {', '.join(model.classes)}",
        f"Input: audio at {source.sample_rate} Hz, {1 / model.step_seconds:.3g} inferences a second"
        if isinstance(source, FrontEnd)
        else f"Input: vectors of {source.size} values; use --frontend for audio",
    ]
    return "\n".join(lines + (_format_loss(result.report) if result.report else []))


def _format_loss(report: QuantizationReport) -> list[str]:
    agreement = (
        f"Quantised on {report.example_count} examples: {report.agreement:.2%} keep their class, "
        f"and the logits' signal-to-noise ratio is {report.signal_to_noise_db:.1f} dB"
    )
    if not report.labelled_count:
        return [agreement, "Accuracy: unknown, since no label names an output; see --classes"]
    loss = 100 * (report.float_accuracy - report.int8_accuracy)
    return [
        agreement,
        f"Accuracy on {report.labelled_count} of them: {report.float_accuracy:.2%} in floating "
        f"point, {report.int8_accuracy:.2%} in int8, a loss of {loss:.2f} points",
    ]
