"""Four cases that geometric distance distinguishes and cosine similarity does not.

    python examples/geometric_distance.py figures.png

The cases reconstruct the figures of the method's authors from their captions.
The plot needs matplotlib.
"""

import sys
from typing import NamedTuple

import numpy as np

from kshw.learn.gd.distance import Pattern, angle, filtered_angle, geometric_distance

BIN_COUNT = 129
IMAGE_SIZE = 32


class Case(NamedTuple):
    standard: Pattern
    inputs: dict[str, Pattern]
    sigma: float

    def compute_distances(self) -> dict[str, list[float]]:
        s, inputs = self.standard, self.inputs.values()
        return {
            "cosine angle": [angle(s, x) for x in inputs],
            "geometric distance": [geometric_distance(s, x, self.sigma) for x in inputs],
            "filtered angle": [filtered_angle(s, x, self.sigma) for x in inputs],
        }


def make_shifted_peak() -> Case:
    """The first of two peaks is shifted by increasing amounts."""

    def make_peaks(first: int) -> Pattern:
        return np.isin(np.arange(BIN_COUNT), [first, first + 1, 90, 91]).astype(float)

    return Case(make_peaks(30), {f"{shift} bins": make_peaks(30 + shift) for shift in (2, 4, 8)}, 8)


def make_ripple() -> Case:
    """A flat spectrum plus deviations of equal energy: ripple (the authors' "wobble") or a peak."""
    flat, offsets = np.ones(BIN_COUNT), np.arange(16)
    scattered, concentrated = np.zeros((2, BIN_COUNT))
    scattered[56 + offsets] = (-1) ** offsets
    concentrated[56 + offsets] = np.where(abs(offsets - 7.5) < 4, 1, -1)
    inputs = {"wobble": scattered, "other wobble": -scattered, "peak": concentrated}
    return Case(flat, {name: flat + 0.5 * deviation for name, deviation in inputs.items()}, 8)


def make_shifted_bar() -> Case:
    """The horizontal bar of a plus sign is shifted up."""

    def draw_plus(row: int) -> Pattern:
        return draw_strokes((6, 16, 26, 16), (row, 6, row, 26))

    return Case(draw_plus(16), {f"up {rows}": draw_plus(16 - rows) for rows in (1, 2, 4)}, 3)


def make_deformed_letter() -> Case:
    """A deformed E, against an F and a G that share entire strokes with the reference E."""
    stem, top, middle, bottom = (6, 9, 26, 9), (6, 9, 6, 23), (16, 9, 16, 21), (26, 9, 26, 23)
    inputs = {
        "E": draw_strokes((7, 9, 25, 9), (7, 9, 7, 22), (15, 9, 15, 22), (25, 9, 25, 24)),
        "F": draw_strokes(stem, top, (15, 9, 15, 21)),
        "G": draw_strokes(stem, top, bottom, (16, 23, 26, 23), (16, 18, 16, 23)),
    }
    return Case(draw_strokes(stem, top, middle, bottom), inputs, 3)


def draw_strokes(*strokes: tuple[int, int, int, int]) -> Pattern:
    """A binary image of axis-aligned strokes, each (top, left, bottom, right) inclusive."""
    image = np.zeros((IMAGE_SIZE, IMAGE_SIZE))
    for top, left, bottom, right in strokes:
        image[top : bottom + 1, left : right + 1] = 1
    return image


def plot_cases(path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 9), layout="constrained")
    cases = (make_shifted_peak(), make_ripple(), make_shifted_bar(), make_deformed_letter())
    for case, row in zip(cases, figure.subplots(len(cases), 7), strict=True):
        patterns = {"standard": case.standard, **case.inputs}
        for axes, (name, pattern) in zip(row[:4], patterns.items(), strict=True):
            if pattern.ndim == 1:
                axes.plot(pattern, "k")
                axes.set(xlabel="bin", ylim=(0, 1.6))
            else:
                axes.imshow(pattern, cmap="Greys")
                axes.set(xticks=[])
            axes.set(title=name, yticks=[])
        for axes, (name, values) in zip(row[4:], case.compute_distances().items(), strict=True):
            axes.bar([name.replace(" ", "\n") for name in case.inputs], values)
            axes.set(title=name)
    figure.savefig(path)


if __name__ == "__main__":
    plot_cases(sys.argv[1] if len(sys.argv) > 1 else "geometric_distance.png")
