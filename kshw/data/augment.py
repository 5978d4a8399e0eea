"""Waveform augmentation: speed perturbation, spectral tilt, time shift, noise and gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import soxr

from kshw.data.audio import FULL_SCALE, compute_rms, to_samples
from kshw.data.examples import Example, slice_padded
from kshw.data.noise import NoiseBank, Signal, convert_db_to_gain
from kshw.data.storage import Recording


@dataclass(frozen=True)
class Augmentation:
    """The ranges of the uniformly sampled parameters. A range of zero disables its transform."""

    snr_db: tuple[float, float] = (5, 40)
    """The example's RMS over the noise's. Noise is added with probability `noise_probability`."""
    noise_probability: float = 0.8
    gain_db: tuple[float, float] = (-20, 5)
    """A gain that would clip is reduced to the available headroom."""
    speed: float = 0.12
    """Tempo and pitch change together, by up to this fraction up or down."""
    tilt: float = 0.5
    """The largest |a| of the filter `x[n] - a x[n - 1]`; 0.5 tilts the spectrum by 9.5 dB."""
    shift_seconds: float = 0.0
    """The maximum time shift of the example within its margins."""


DEFAULT_AUGMENTATION = Augmentation()


class Augmenter:
    """Augments examples, using synthetic noise and the recorded `noises`. Thread-safe."""

    def __init__(
        self,
        rate: int,
        settings: Augmentation = DEFAULT_AUGMENTATION,
        noises: Sequence[Recording] = (),
        seed: int = 0,
    ) -> None:
        self.rate = rate
        self.settings = settings
        self._noise = NoiseBank(rate, noises, np.random.default_rng(seed))

    def __call__(
        self,
        example: Example,
        rng: np.random.Generator,
        before: int = 0,
        after: int = 0,
        context: bool = False,
    ) -> Example:
        """Augment `example.extract_clip(before, after, context)`, and update its interval."""
        settings = self.settings
        speed = 1 + rng.uniform(-settings.speed, settings.speed)
        max_shift = settings.shift_seconds * self.rate
        shift = round(rng.uniform(-min(max_shift, before), min(max_shift, after)))
        before, after = before + shift, after - shift

        # Zero padding is added last, so that it is not filtered.
        margins = (round(before * speed), round(after * speed)) if context else (0, 0)
        source = example.extract_clip(*margins, context)
        signal = change_speed(np.asarray(source.recording).astype(np.float32), speed)
        signal[1:] -= rng.uniform(-settings.tilt, settings.tilt) * signal[:-1]
        start, length = round(source.start / speed), round(example.sample_count / speed)
        signal = slice_padded(signal, start - before, start + length + after)

        if rng.random() < settings.noise_probability:
            level = compute_rms(signal[before : before + length]) / convert_db_to_gain(
                rng.uniform(*settings.snr_db)
            )
            signal += level * self._noise.sample_segment(len(signal), rng)
        headroom = FULL_SCALE / float(np.abs(signal).max(initial=1))
        signal *= min(convert_db_to_gain(rng.uniform(*settings.gain_db)), headroom)
        return replace(example, recording=to_samples(signal), start=before, end=before + length)


def change_speed(signal: Signal, speed: float) -> Signal:
    """Speed `signal` up by the factor `speed`, with cubic interpolation."""
    return signal if speed == 1 else soxr.resample(signal, speed, 1, "QQ")
