"""Selects a microphone bit clock that gives a model's sample rate and meets the data sheet."""

import math
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from kshw.errors import InputError
from kshw.spec.chip import ChipSpec
from kshw.spec.microphone_parts import DEFAULT_PARTS, MICROPHONE_PARTS, MicrophonePart

RATE_TOLERANCE = 0.0005
"""Half of the 0.1% sample rate tolerance. The other half is allotted to the oscillator."""

STARTUP_FRAMES = 4096
"""The INMP441's 2**18 SCK cycles. That is at least 64 ms, which also covers the other parts."""

BITS_PER_SAMPLE = {"i2s": (64,), "pdm": (2048, 1024, 512, 256, 128, 64, 32)}
"""Candidate bit clock periods per sample, fastest first."""

MAX_TOGGLE_RATE = Fraction(1, 2)
COMMON_SAMPLE_RATES = (8000, 16_000, 32_000)


class MicrophoneClock(NamedTuple):
    """A bit clock with `bits_per_sample` periods per sample, which toggles on a fraction
    `toggle_rate` of the system clock cycles."""

    bits_per_sample: int
    toggle_rate: Fraction


class MicrophoneInfo(NamedTuple):
    """The mean bit clock frequency, and the names of the parts that support that clock."""

    clock_hz: int
    parts: tuple[str, ...]


def select_microphone_clock(spec: ChipSpec, sample_rate: int) -> MicrophoneClock:
    """Return the fastest bit clock whose every period is within the range of the spec's part."""
    part = MICROPHONE_PARTS[spec.mic_part or DEFAULT_PARTS[spec.mic]]
    if clock := _find_clock(part, spec.clock_hz, sample_rate):
        return clock

    remedies = []
    if rates := [rate for rate in COMMON_SAMPLE_RATES if _find_clock(part, spec.clock_hz, rate)]:
        remedies.append(f"a model with sample_rate {' or '.join(map(str, rates))}")
    alternatives = MICROPHONE_PARTS.values()
    if names := [p.name for p in alternatives if _find_clock(p, spec.clock_hz, sample_rate)]:
        remedies.append(f"--mic {' or '.join(names)}")
    raise InputError(
        f"cannot clock the {part.name} ({part.interface}) within {part.format_clock_ranges()} at "
        f"sample_rate {sample_rate} from a {spec.clock_hz / 1e6:g} MHz system clock; "
        f"use {', or '.join(remedies) or '--mic none'}"
    )


def describe_microphone(spec: ChipSpec, sample_rate: int) -> MicrophoneInfo:
    """Summarize `select_microphone_clock` for reports. Without a microphone, `clock_hz` is 0."""
    if spec.mic == "none":
        return MicrophoneInfo(0, ())
    clock = select_microphone_clock(spec, sample_rate)
    parts = (
        part.name
        for part in MICROPHONE_PARTS.values()
        if part.interface == spec.mic and _is_in_range(part, spec.clock_hz, clock)
    )
    return MicrophoneInfo(round(spec.clock_hz * clock.toggle_rate / 2), tuple(parts))


def count_startup_frames(spec: ChipSpec) -> int:
    """Return the number of samples that are discarded after power-up."""
    return math.ceil(STARTUP_FRAMES * spec.startup_scale)


def _find_clock(part: MicrophonePart, clock_hz: int, sample_rate: int) -> MicrophoneClock | None:
    for bits_per_sample in BITS_PER_SAMPLE[part.interface]:
        toggle_rate = _approximate_ratio(Fraction(2 * bits_per_sample * sample_rate, clock_hz))
        clock = MicrophoneClock(bits_per_sample, toggle_rate)
        if toggle_rate <= MAX_TOGGLE_RATE and _is_in_range(part, clock_hz, clock):
            return clock
    return None


def _is_in_range(part: MicrophonePart, clock_hz: int, clock: MicrophoneClock) -> bool:
    """The fractional divider alternates between two periods. One mode must allow both."""
    min_period, max_period = math.floor(2 / clock.toggle_rate), math.ceil(2 / clock.toggle_rate)
    return any(
        max_period * min_hz <= clock_hz <= min_period * max_hz
        for min_hz, max_hz in part.clock_ranges_hz
    )


def _approximate_ratio(ratio: Fraction) -> Fraction:
    """Return the approximation with the smallest denominator, which sets the divider's width."""
    candidates = (Fraction(round(ratio * denominator), denominator) for denominator in count(1))
    return next(value for value in candidates if abs(value / ratio - 1) <= RATE_TOLERANCE)
