"""Synthetic negatives, for datasets that hold only their target classes.

They train a model to reject other audio. Real recordings of out-of-vocabulary words and of
background noise do that better.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from kshw.data.audio import compute_rms, to_samples
from kshw.data.dataset import Dataset
from kshw.data.examples import Example, Transcript
from kshw.data.noise import generate_colored_noise, normalize_rms
from kshw.data.segmentation import find_active_span, segment_words
from kshw.errors import InputError

SPLICE_SEGMENT_COUNT = 4
MAX_SOURCE_SECONDS = 10
"""A negative is modelled on an excerpt of at most this duration."""

LEAD_IN_SECONDS, GUARD_SECONDS = (0.2, 1.0), 0.15
"""The range of a lead-in's duration, and its minimum distance from the first word."""


def make_negatives(dataset: Dataset, count: int, rng: np.random.Generator) -> list[Example]:
    """Return `count` negatives of five kinds in turn, with the duration and RMS of random words.

    Transcripts give a sixth kind, `_opening`: the onset of background noise before the first word.

    A stationary signal, such as a sustained vowel, keeps its class when reversed or spliced, so a
    frame-level trainer should exclude `_reversed` and `_spliced`.
    """
    words = [example for example in dataset.examples if not example.is_negative]
    if dataset.rate is None or not words:
        raise InputError(f"{dataset.path}: synthetic negatives need audio of at least one class")
    synthesizer = _NegativeSynthesizer(words, dataset.rate, rng)
    kinds: dict[str, Callable[[Example], NDArray]] = {
        "_noise": synthesizer.generate_noise,
        "_tone": synthesizer.generate_tone,
        "_click": synthesizer.generate_clicks,
        "_reversed": lambda word: word.samples[::-1],
        "_spliced": synthesizer.splice_words,
    }
    factories: list[Callable[[], Example]]
    factories = [partial(synthesizer.create_negative, *kind) for kind in kinds.items()]
    if lead_ins := list(_extract_lead_ins(dataset.transcripts, dataset.rate)):
        factories.insert(0, lambda: lead_ins[rng.integers(len(lead_ins))])
    return [factory() for factory in islice(cycle(factories), count)]


def _extract_lead_ins(transcripts: Sequence[Transcript], rate: int) -> Iterator[Example]:
    min_length, max_length = (round(seconds * rate) for seconds in LEAD_IN_SECONDS)
    for transcript in transcripts:
        spans = segment_words(transcript.samples, rate, len(transcript.words))
        end = spans[0][0] - round(GUARD_SECONDS * rate) if spans else 0
        if end >= min_length:
            samples = transcript.samples[: min(end, max_length)]
            yield Example.from_recording("_opening", samples, transcript.origin)


class _NegativeSynthesizer:
    def __init__(self, words: list[Example], rate: int, rng: np.random.Generator) -> None:
        self.words, self.rate, self.rng = words, rate, rng

    def create_negative(self, label: str, generate: Callable[[Example], NDArray]) -> Example:
        word = self._sample_word()
        signal = normalize_rms(generate(word)) * compute_rms(word.samples)
        return Example.from_recording(label, to_samples(signal), f"synthesized from {word.origin}")

    def generate_noise(self, word: Example) -> NDArray:
        length = self._sample_length(word)
        return generate_colored_noise(length, self.rate, self.rng) * self._sample_envelope(length)

    def generate_tone(self, word: Example) -> NDArray:
        """One to eight harmonics of a constant or exponentially swept fundamental."""
        length, rng = self._sample_length(word), self.rng
        pitch = np.exp(rng.uniform(np.log(self.rate / 160), np.log(self.rate / 5)))
        sweep = 2 ** np.linspace(0, rng.choice([0, rng.uniform(-1, 1)]), length)
        phase = np.cumsum(2 * np.pi * pitch / self.rate * sweep).astype(np.float32)
        max_harmonic = int(self.rate / 2 / pitch / sweep.max())
        harmonics = np.arange(1, min(int(rng.integers(1, 9)), max_harmonic) + 1, dtype=np.float32)
        weights = rng.uniform(0.1, 1, len(harmonics)) / harmonics
        return weights @ np.sin(np.outer(harmonics, phase)) * self._sample_envelope(length)

    def generate_clicks(self, word: Example) -> NDArray:
        """One to four exponentially decaying noise bursts."""
        length, rng = self._sample_length(word), self.rng
        decay = np.exp(-np.arange(length) / (self.rate * rng.uniform(0.002, 0.05)))
        envelope = decay.copy()
        for start in rng.integers(length, size=rng.integers(4)):
            envelope[start:] += rng.uniform(0.3, 1) * decay[: length - start]
        return generate_colored_noise(length, self.rate, rng) * envelope

    def splice_words(self, word: Example) -> NDArray:
        """Babble: the concatenation of short random segments of several words."""
        segments = []
        for source in (word, *(self._sample_word() for _ in range(SPLICE_SEGMENT_COUNT - 1))):
            length = -(-source.sample_count // SPLICE_SEGMENT_COUNT)
            start = self.rng.integers(source.sample_count - length + 1)
            segment = normalize_rms(source.samples)[start:][:length]
            segments.append(segment * np.hanning(length) ** 0.25)
        return np.concatenate(segments)

    def _sample_word(self) -> Example:
        """A random example, trimmed to its active segment."""
        example = self.words[self.rng.integers(len(self.words))]
        excess = example.sample_count - MAX_SOURCE_SECONDS * self.rate
        offset = int(self.rng.integers(excess + 1)) if excess > 0 else 0
        samples = example.view[offset : offset + MAX_SOURCE_SECONDS * self.rate]
        start, end = find_active_span(samples, self.rate)
        return Example.from_recording(example.label, samples[start:end], example.origin)

    def _sample_length(self, word: Example) -> int:
        return round(word.sample_count * self.rng.uniform(0.5, 1.5)) + 2

    def _sample_envelope(self, length: int) -> NDArray:
        """A window between nearly rectangular and Hann."""
        return np.hanning(length) ** self.rng.uniform(0.05, 1)
