"""Parameters of the run-length segmenter, shared by the golden model and the hardware.

Costs are integers. At each step the label costs 0, and any other class its distance below the
largest margin, in units of 2**`shift` LSB, clipped to [`MIN_STEP_COST`, `MAX_STEP_COST`].
"""

from dataclasses import dataclass

GAP = 0
"""Classes are numbered from 1. Number 0 is the gap between sounds, and its margin is always 0."""

MIN_STEP_COST = 2
MAX_STEP_COST = 15
"""A class with this cost at any step of a run cannot start a sound at that run."""
MAX_RUN_COST = 127
"""The sum of the step costs of a run saturates here."""
MAX_GAP_COST = 63
"""The maximum cost of skipping a sound, such as a false start."""

RATIO_UNIT = 8


@dataclass(frozen=True)
class SegmenterSpec:
    """Durations are in steps, and classes are given by their numbers."""

    class_count: int
    used_classes: tuple[int, ...]
    """The classes that the grammar uses."""
    initial_classes: tuple[int, ...]
    """The classes that can start a phrase."""
    shift: int
    min_run_steps: int
    """A label starts a run once it has lasted this long."""
    pause_steps: int
    """A gap of this length ends an utterance. It is greater than `min_run_steps`."""
    max_run_steps: int
    """A sound of this length, at least `pause_steps`, ends an utterance and is truncated."""
    initial_mean_steps: int
    """The mean duration of a sound, until the first has been measured."""
    long_ratio: int
    """A sound is long if it exceeds `long_ratio / RATIO_UNIT` times the mean duration."""
