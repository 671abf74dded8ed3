"""Reasons to wait although patience has run out."""

import numpy as np

from esmon.series import Flags, Floats

LEAST_EVALUATIONS = 10


def trend(losses: Floats) -> Flags:
    """Where a line through the recent values leaves room for a gain of a tenth, given the noise."""
    seen = np.arange(1, len(losses) + 1)
    width = np.minimum(seen, np.maximum(LEAST_EVALUATIONS, seen // 5))
    finite = np.isfinite(losses)
    y = np.where(finite, losses, 0.0)

    def recent(values: Floats) -> Floats:
        sums = np.concatenate(([0.0], np.cumsum(values)))
        return sums[seen] - sums[seen - width]

    spread = width * (width**2 - 1.0) / 12
    slope = (recent(y * seen) - (seen - (width - 1) / 2) * recent(y)) / spread
    residual = np.maximum(recent(y * y) - recent(y) ** 2 / width - slope**2 * spread, 0)
    error = np.sqrt(residual / (width - 2) / spread)
    hopeful: Flags = (4 * error - slope) * seen > 0.1 * np.abs(np.minimum.accumulate(losses))
    return finite & ((seen < LEAST_EVALUATIONS) | hopeful)
