"""Imported models from sound: kshw's golden model against LiteRT behind reference front ends.

For `alexa` the reference front end is TFLite Micro's own code. For the other models it is
`compute_features`, the published definition in floating point.
"""

import resource
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from benchmarks.litert_reference import FloatArray, LiteRtModel, detect_wake_word
from benchmarks.paths import CHECKOUT, CORPUS_DIRECTORY, DATA_DIRECTORY, MODEL_DIRECTORY
from benchmarks.tables import Row, print_table
from kshw.data.audio import read_audio
from kshw.golden.chip import GoldenChip
from kshw.golden.fft import Int16Array
from kshw.importers.feature_spec import FeatureSpec, compute_features
from kshw.importers.frontend_presets import PRESETS
from kshw.importers.pipeline import import_model

RATE = 16_000
SLOT_SAMPLES = round(6.4 * RATE)
WORD_RMS = 0.05 * 2**15
NOISE_RMS = WORD_RMS * 10 ** (-10 / 20)
COMMANDS = ("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes")
STREAMING_CUTOFF = 0.95
SPEED_REPEAT_COUNT = 2

REFERENCE_SCRIPT = """
import pathlib, sys, soundfile
from benchmarks.litert_reference import detect_wake_word
print(detect_wake_word(pathlib.Path(sys.argv[1]), soundfile.read(sys.argv[2], dtype="int16")[0]))
"""


def build_wake_word_stream(paths: Sequence[Path], delay: int = 0) -> Int16Array:
    """One recording per slot, whose loudest half second has `WORD_RMS`, over looped noise."""
    slots = np.zeros((len(paths), SLOT_SAMPLES), np.float32)
    for slot, path in zip(slots, paths, strict=True):
        word = read_audio(path, RATE)[:SLOT_SAMPLES].astype(float)
        energies = np.pad(word**2, (RATE // 2, 0)).cumsum()
        rms = np.sqrt((energies[RATE // 2 :] - energies[: -RATE // 2]).max() / (RATE // 2))
        start = (SLOT_SAMPLES - len(word)) // 2
        slot[start : start + len(word)] = word * WORD_RMS / rms
    noise = np.concatenate(
        [read_audio(x, RATE) for x in sorted(DATA_DIRECTORY.glob("noise/test/*"))]
    )
    scaled_noise = (noise * NOISE_RMS / noise.std()).astype(np.float32)
    stream = np.roll(slots.ravel(), delay) + np.resize(scaled_noise, slots.size)
    return np.rint(stream).clip(-(2**15), 2**15 - 1).astype(np.int16)


def measure_wake_word_recall(paths: Sequence[Path]) -> Row:
    """Each stream delays the words by another 10 ms against the noise and the inferences."""
    spec = PRESETS["micro"]
    chip = GoldenChip(import_model(MODEL_DIRECTORY / "alexa.json").model)
    found, expected = [], []
    for phase in range(chip.model.graph.period):
        stream = build_wake_word_stream(paths, delay=phase * spec.hop)
        chip.reset()
        chip.push(np.zeros(count_window_padding(spec), np.int16))
        found += [chip.push(slot).fired.any() for slot in stream.reshape(-1, SLOT_SAMPLES)]
        detections = detect_wake_word(MODEL_DIRECTORY / "alexa.json", stream)
        expected += list(np.isin(np.arange(len(paths)), detections // SLOT_SAMPLES))
    title = f"`alexa`, recall on {len(paths)} recordings at {chip.model.graph.period} phases"
    return format_rates(title, np.array(expected), np.array(found))


def count_window_padding(spec: FeatureSpec) -> int:
    """The leading samples that align kshw's centred window with the reference's."""
    return (spec.fft_size - len(spec.compute_window())) // 2


def measure_clip_accuracy(name: str, preset: str, classes: Sequence[str], directory: Path) -> Row:
    """Classify each one-second clip from reset, with one inference whose window is the clip."""
    spec, path = PRESETS[preset], MODEL_DIRECTORY / f"{name}.tflite"
    # Names that start with an underscore would have no score.
    output_names = [each.strip("_") for each in classes]
    rate = RATE / spec.hop / len(compute_features(spec, np.zeros(RATE, np.int16)))
    model = import_model(path, frontend=preset, classes=output_names, inference_rate=rate).model
    chip, reference = GoldenChip(model), LiteRtModel(path)
    labels, features, predictions = [], [], []
    for label, class_name in enumerate(classes):
        for clip_path in sorted((directory / class_name).glob("*.wav")):
            clip = read_audio(clip_path, RATE)[:RATE]
            clip = np.pad(clip, (0, RATE - len(clip)))
            chip.reset()
            [margins] = chip.push(np.pad(clip, (count_window_padding(spec), 0))).margins
            labels.append(label)
            predictions.append(margins.argmax())
            features.append(reference.quantize_features(compute_features(spec, clip)))
    expected = reference.compute_probabilities(np.array(features)).argmax(axis=1)
    title = f"`{name}`, accuracy on {len(labels):,} clips"
    return format_rates(title, expected == labels, np.equal(predictions, labels))


def measure_streaming_errors() -> Iterator[Row]:
    spec, path = PRESETS["mlperf-streaming"], MODEL_DIRECTORY / "str_ww_ref_model.tflite"
    samples = read_audio(CORPUS_DIRECTORY / "mlperf_streaming/long.wav", RATE)
    words = np.loadtxt(CORPUS_DIRECTORY / "mlperf_streaming/long.txt", usecols=(0, 1))
    classes = ["marvin", "_silence_", "_unknown_"]
    chip = GoldenChip(import_model(path, frontend="mlperf-streaming", classes=classes).model)
    detected = chip.push(samples).labels == 0
    reference = LiteRtModel(path)
    frames = reference.quantize_features(compute_features(spec, samples))
    windows = sliding_window_view(frames, reference.input_shape[1], axis=0).swapaxes(1, 2)
    expected = reference.compute_probabilities(windows)[:, 0] > STREAMING_CUTOFF
    end_times = (np.arange(len(frames)) * spec.hop + spec.fft_size) / RATE
    errors = (
        count_streaming_errors(end_times[-len(flags) :][flags], words)
        for flags in (expected, detected)
    )
    titles = f"misses of {len(words)} words", "false accepts in 20 minutes"
    for title, reference_count, count in zip(titles, *errors, strict=True):
        yield [f"`str_ww_ref_model`, {title}", reference_count, count, count - reference_count]


def count_streaming_errors(times: FloatArray, words: FloatArray) -> tuple[int, int]:
    """Return the misses and false accepts among detections at `times`, by MLPerf Tiny's rule.

    A word is found until 0.5 s after its end. Detections until 1 s after a word or after a false
    accept are not false accepts.
    """
    starts, ends = words.T[:, :, None]
    miss_count = int((~((times >= starts) & (times < ends + 0.5)).any(axis=1)).sum())
    false_accepts: list[float] = []
    for time in times[~((times >= starts) & (times < ends + 1)).any(axis=0)]:
        if not false_accepts or time >= false_accepts[-1] + 1:
            false_accepts.append(time)
    return miss_count, len(false_accepts)


def measure_run_speed(stream: Int16Array) -> Iterator[Row]:
    """The start-up time is that of the same command on one second."""
    startup, total = measure_commands(stream[:RATE]), measure_commands(stream)
    title = f"`run` on `alexa`, CPU seconds for {len(stream) / RATE / 60:.0f} minutes"
    for name, (reference, actual) in {title: total, "Without start-up": total - startup}.items():
        yield [name, f"{reference:.2f}", f"{actual:.2f}", f"{reference / actual:.2f} times as fast"]


def measure_commands(samples: Int16Array) -> FloatArray:
    """Run the reference and `kshw run` in alternation, and return the least CPU seconds of each."""
    with TemporaryDirectory() as directory:
        model_path, audio_path = Path(directory, "alexa.toml"), Path(directory, "stream.wav")
        import_model(MODEL_DIRECTORY / "alexa.json").model.save(model_path)
        soundfile.write(audio_path, samples, RATE)
        commands: list[list[str | Path]] = [
            ["-c", REFERENCE_SCRIPT, MODEL_DIRECTORY / "alexa.json", audio_path],
            ["-m", "kshw", "run", model_path, audio_path],
        ]
        runs = [list(map(measure_cpu_seconds, commands)) for _ in range(SPEED_REPEAT_COUNT)]
    seconds: FloatArray = np.min(runs, axis=0)
    return seconds


def measure_cpu_seconds(arguments: Sequence[str | Path]) -> float:
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def format_rates(title: str, reference: NDArray[np.bool_], actual: NDArray[np.bool_]) -> Row:
    change, discordant_count = actual.mean() - reference.mean(), (actual != reference).sum()
    difference = f"{100 * change:+.2f} points; {discordant_count} outcomes differ"
    return [title, f"{reference.mean():.2%}", f"{actual.mean():.2%}", difference]


def measure_rows() -> Iterator[Row]:
    paths = sorted(CORPUS_DIRECTORY.glob("wake_words/alexa/test/alexa/*"))
    yield measure_wake_word_recall(paths)
    for name, preset, classes in (
        ("kws_ref_model", "mlperf-kws", (*COMMANDS, "_silence_", "_unknown_")),
        ("micro_speech_quantized", "micro-speech", ("_silence_", "_unknown_", "yes", "no")),
    ):
        yield measure_clip_accuracy(
            name, preset, classes, CORPUS_DIRECTORY / "speech_commands/test"
        )
    yield from measure_streaming_errors()
    yield from measure_run_speed(build_wake_word_stream(paths))


def main() -> None:
    if not CORPUS_DIRECTORY.is_dir():
        raise SystemExit(f"{CORPUS_DIRECTORY} does not exist; set KSHW_CORPORA")
    print_table(["Measure", "LiteRT", "kshw", "Difference"], measure_rows())
