"""The input stage of an imported network without a front end: real vectors to int8."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kshw.graph.vector import MAX_BITS, Vector
from kshw.importers.network import (
    FloatArray,
    Quantization,
)
from kshw.importers.scalers import InputMap
from kshw.tensor.graph import BINS
from kshw.tensor.quantized import INT8

GUARD_BITS = 2
"""The extra resolution of a source whose elements are scaled differently."""
GAIN_BITS = 9
FEATURES = "features"


@dataclass(frozen=True, eq=False)
class VectorInput:
    """A `source` in the units of the original network's input, and formulas that quantise it."""

    input_map: InputMap
    quantization: Quantization

    @cached_property
    def _gains(self) -> FloatArray:
        """Int8 steps per unit of the source."""
        return self.input_map.gains / self.quantization.scale

    @cached_property
    def _intercepts(self) -> FloatArray:
        return self.input_map.offsets / self.quantization.scale + self.quantization.zero_point

    @cached_property
    def _is_unscaled(self) -> bool:
        return bool((self.input_map.gains == 1).all() and not self.input_map.offsets.any())

    @cached_property
    def source(self) -> Vector:
        size, is_used = len(self._gains), self._gains != 0
        limits = np.subtract.outer(INT8, self._intercepts[is_used]) / self._gains[is_used]
        step = self.quantization.scale
        if not self._is_unscaled:
            finest_step = 2.0**-GUARD_BITS / abs(self._gains).max()
            step = max(finest_step, abs(limits).max() / (2 ** (MAX_BITS - 1) - 1))
        return Vector(size, float(limits.min()), float(limits.max()), float(step))

    def build_formulas(self) -> tuple[dict[str, list[str]], str]:
        """Return `[define]` entries, and the name of the int8 vector."""
        order, step = self.input_map.order.tolist(), self.source.step
        if self._is_unscaled:
            if not self.quantization.zero_point and order == sorted(order):
                return {}, BINS
            offset = self.quantization.zero_point * step
            return {FEATURES: [f"s[{index}] + {offset!r}" for index in order]}, FEATURES
        formulas = list(
            map(self._format_element, order, self._gains, self._intercepts, strict=True)
        )
        return {FEATURES: formulas}, FEATURES

    def _format_element(self, index: int, gain: float, intercept: float) -> str:
        step = self.source.step
        term = repr(round(intercept) * step)
        if gain:
            # Subtracting the input that maps to 0 first limits the effect of the gain's rounding.
            divisor = 1 << max(GAIN_BITS - math.frexp(gain * step)[1], 0)
            origin = float(-intercept / gain)
            term = f"{round(gain * step * divisor)} * (s[{index}] - {origin!r}) / {divisor}"
        return f"min(max({term}, {INT8.low * step!r}), {INT8.high * step!r})"
