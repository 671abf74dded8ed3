"""Axes: from values to positions, and round values to label."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from esmon.series import Floats

HUGE, TINY = 1e300, 1e-300  # limits within which sums and ratios stay finite and above zero


@dataclass(frozen=True)
class Scale:
    low: float
    high: float  # above `low`
    log: bool = False

    @classmethod
    def over(cls, low: float, high: float, log: bool = False) -> Scale:
        """A range too narrow to divide up is widened around its middle."""
        low, high = (min(max(end, TINY if log else -HUGE), HUGE) for end in (low, high))
        size = max(abs(low), abs(high))
        if high - low <= max(size * 1e-13, TINY):
            margin = size / 10 if log or size > TINY else 1
            return cls(low - margin, high + margin, log)
        return cls(low, high, log)

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def place(self, values: ArrayLike, size: int) -> Floats:
        """0 for `low` to `size - 1` for `high`. What lies outside comes just outside; NaN stays NaN."""
        low, high = self._warp([self.low, self.high])
        with np.errstate(over="ignore"):
            places: Floats = np.rint((self._warp(values) - low) / (high - low) * (size - 1))
        return places.clip(-1, size)

    def ticks(self, most: int, whole: bool = False) -> list[float]:
        """At most `most` round values within the range."""
        most = max(most, 1)
        if self.log and self.high / 8 > self.low:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            for leads in ((1, 2, 5), (1, 3), (1,)):
                marks = [float(f"{lead}e{decade}") for decade in decades for lead in leads]
                marks = [mark for mark in marks if self.low <= mark <= self.high]
                if len(marks) <= most:
                    return marks
            return marks[:: math.ceil(len(marks) / most)]
        finest = math.floor(math.log10((self.high - self.low) / most))
        decade = max(finest, 0) if whole else finest
        while True:
            for lead in (1, 2, 5):
                stride = float(f"{lead}e{decade}")
                multiples = range(math.ceil(self.low / stride), math.floor(self.high / stride) + 1)
                if len(multiples) <= most:
                    return [float(f"{n * lead}e{decade}") for n in multiples]
            decade += 1

    def _warp(self, values: ArrayLike) -> Floats:
        plain = np.asarray(values, dtype=float)
        return np.log10(plain.clip(TINY / 10)) if self.log else plain
