"""Keyword-spotting metrics of a model on continuous streams made from `commands/test`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.tables import format_counts, format_mean
from benchmarks.tasks import TASKS, read_noises
from kshw.data.streams import generate_noise_stream, join_clips
from kshw.evaluation.spotting import StreamScore, score_stream
from kshw.model import Model
from kshw.spec.chip import get_audio_frontend

STREAM_SEED = 0
SPEECH_GAP_SECONDS = 0.15
DETECTION_METRIC = "Keywords detected exactly once"
OOV_METRIC = "Out-of-vocabulary words accepted"
NOISE_METRIC = "False accepts in the hour of noise"


class StreamingResult(NamedTuple):
    words: StreamScore
    """Every clip, 20 dB above the looped test noise and 0.3 to 0.8 s apart."""
    speech: StreamScore
    """The out-of-vocabulary clips, trimmed and `SPEECH_GAP_SECONDS` apart."""
    noise: StreamScore
    """An hour of the test noise at varied speed and gain, with silence and white noise."""


def measure_streaming(model: Model) -> StreamingResult:
    rate = get_audio_frontend(model.graph).sample_rate
    clips, [noise] = TASKS["commands"].load_split("test", rate).examples, read_noises("test", rate)
    oov_clips = [clip for clip in clips if clip.label not in model.classes]
    rng, gaps = np.random.default_rng(STREAM_SEED), (SPEECH_GAP_SECONDS, SPEECH_GAP_SECONDS)
    words = score_stream(model, join_clips(clips, rate, rng, noise=noise))
    speech = score_stream(model, join_clips(oov_clips, rate, rng, gaps, noise, trim=True))
    noise_stream = generate_noise_stream([noise], rate, 3600, np.random.default_rng(STREAM_SEED))
    return StreamingResult(words, speech, score_stream(model, noise_stream))


def format_streaming(results: Sequence[StreamingResult]) -> dict[str, str]:
    """Each metric's name and text, averaged over the `results` of models with the same classes."""
    scores = [result.words for result in results]
    keyword_counts, oov_count = scores[0].keyword_counts, scores[0].oov_word_count
    hit_counts = [sum(score.hit_counts.values()) for score in scores]
    latencies = [
        1000 * float(np.quantile(score.latencies, 0.95)) for score in scores if score.latencies.size
    ]
    return {
        DETECTION_METRIC: format_counts(hit_counts, sum(keyword_counts.values())),
        **{
            f'Recall of "{word}"': format_mean(
                [score.recall_by_class[word] for score in scores], ".1%"
            )
            for word in keyword_counts
        },
        OOV_METRIC: format_counts([score.oov_trigger_count for score in scores], oov_count),
        "False accepts between words": format_mean([each.false_events for each in scores], ".3g"),
        "Latency from a word's end, 95th percentile, ms": (
            format_mean(latencies, ".0f") if latencies else ""
        ),
        NOISE_METRIC: format_mean([result.noise.false_events for result in results], ".3g"),
        f"False accepts per hour of out-of-vocabulary words {SPEECH_GAP_SECONDS} s apart": (
            format_mean([result.speech.events_per_hour for result in results], ".0f")
        ),
    }
