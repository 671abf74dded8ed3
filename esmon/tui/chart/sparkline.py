"""A whole curve in a few cells."""

from itertools import groupby

import numpy as np
from rich.segment import Segment
from rich.style import Style

from esmon.series import Floats
from esmon.tui.chart.plot import BROKEN
from esmon.tui.chart.scale import Scale
from esmon.tui.chart.thinning import split_evenly, thin
from esmon.tui.line import Line
from esmon.tui.look import BAD

BARS = "▁▂▃▄▅▆▇"  # a full block would run into the row above


def sparkline(values: Floats, width: int, style: Style, lower_is_better: bool) -> Line:
    """Each cell shows the best value of its stretch, so the best of all is always there."""
    if not len(values):
        return []
    buckets = thin(values, split_evenly(len(values), width))
    shown = buckets.low if lower_is_better else buckets.high
    finite = shown[np.isfinite(shown)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
    levels = Scale.over(low, high, log=lower_is_better and low > 0).place(shown, len(BARS))
    cells = (
        BARS[int(level)] if np.isfinite(last) else BROKEN
        for level, last in zip(levels.clip(0, len(BARS) - 1), buckets.last, strict=True)
    )
    return [Segment("".join(same), BAD if bad else style) for bad, same in groupby(cells, BROKEN.__eq__)]
