"""How the user has chosen to look at a run. None of it reaches the rule."""

from dataclasses import dataclass, replace

from esmon.tui.chart.scale import Scale

SMOOTHING = (0, 0.01, 0.04, 0.12)  # the share of a curve's points in each mean
MOST_ZOOM = 24


@dataclass(frozen=True)
class Lens:
    series: str | None = None  # None: the judged metric
    by_time: bool = False
    log: bool | None = None  # None: whichever suits the values
    smoothing: int = 0
    zoom: int = 0  # how many times the axis is halved, around the cursor or else at its end
    cursor: int | None = None  # among the main series' current points

    @property
    def share(self) -> float:
        return SMOOTHING[self.smoothing]

    @property
    def smoothing_label(self) -> str:
        return f"smoothed {self.share:.0%}" if self.smoothing else ""

    def smoother(self) -> Lens:
        """After the smoothest comes none."""
        return replace(self, smoothing=(self.smoothing + 1) % len(SMOOTHING))

    def on_other_axis(self) -> Lens:
        return replace(self, by_time=not self.by_time)

    def window(self, low: float, high: float, centre: float | None) -> Scale:
        """The part of the axis from `low` to `high` that is in view."""
        if not self.zoom:
            return Scale.over(low, high)
        span = max((high - low) / 2**self.zoom, min(high - low, 2))
        start = high - span if centre is None else min(max(centre - span / 2, low), high - span)
        return Scale.over(start, start + span)
