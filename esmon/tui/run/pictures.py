"""A run's charts and notes, laid out: at a glance beside the table, or on a page of their own."""

from dataclasses import dataclass

from esmon.monitor.snapshot import RunSnapshot
from esmon.tui.chart.plot import x_at
from esmon.tui.line import Line, beside, filled, flow, heading, join, spread, text
from esmon.tui.look import ACCENT, BOLD, DIM
from esmon.tui.run.figures import Figure, Figures, shown_name
from esmon.tui.run.lens import Lens
from esmon.tui.run.notes import at_most, caption, journal, notes

LEAST_HEIGHT = 9  # for the caption, the legend, the key and a chart that can be read
TWO_CHARTS_FROM = 26
SIDE_FROM, LEAST_SIDE_ROWS = 76, 7  # columns for charts beside the main one, and rows for each
JOURNAL_FROM = 120
GUTTER = 2
NO_POINTS = text("Nothing is logged yet.", DIM)


def _figures(run: RunSnapshot, lens: Lens, most: int) -> Figures | None:
    main = run.run.series.get(shown_name(run, lens) or "")
    return Figures(run, main, lens, most) if main else None


def _stacked(figures: list[Figure], width: int, height: int) -> list[Line]:
    rows = [(height + at) // len(figures) for at in reversed(range(len(figures)))]
    return [line for figure, each in zip(figures, rows, strict=True) for line in figure.draw(width, each)]


@dataclass(frozen=True)
class Glance:
    run: RunSnapshot

    def draw(self, width: int, height: int) -> list[Line]:
        below = at_most(notes(self.run, width), (height - LEAST_HEIGHT) // 3)
        figures = _figures(self.run, Lens(), most=2 if height - len(below) - 2 >= TWO_CHARTS_FROM else 1)
        if not figures:
            return [caption(self.run, width), NO_POINTS, *below]
        below = flow(figures.key, width)[: max(height - LEAST_HEIGHT, 0) + 1] + below
        return [caption(self.run, width), *_stacked(figures.all, width, height - 1 - len(below)), *below]


@dataclass(frozen=True)
class Study:
    run: RunSnapshot
    lens: Lens

    def draw(self, width: int, height: int) -> list[Line]:
        below = self._words(width, max(height // 5, 1))
        figures, main_width = self._arranged(width, height)
        if not figures:
            return [caption(self.run, width), NO_POINTS, *below]
        below = flow(figures.key, width)[:2] + below
        main, *side = figures.all
        rows = height - 1 - len(below)
        charts = main.draw(main_width, rows)
        if side:
            charts = beside(charts, main_width + GUTTER, _stacked(side, width - main_width - GUTTER, rows))
        state = self._state(figures)
        return [spread(caption(self.run, width), state, width), *charts, *below]

    def point_at(self, width: int, height: int, column: int) -> int | None:
        """Which of the main series' current points is nearest to a column."""
        figures, main_width = self._arranged(width, height)
        along = figures.axis.points(figures.axis.main.current) if figures else None
        if not figures or along is None or not len(along) or column >= main_width:
            return None
        return int(abs(along - x_at(figures.all[0].plot, main_width, height * 2 // 3, column)).argmin())

    def _arranged(self, width: int, height: int) -> tuple[Figures | None, int]:
        """The charts that fit, and the width of the main one."""
        side = min(height * 3 // 4 // LEAST_SIDE_ROWS, 3) if width >= SIDE_FROM else 0
        figures = _figures(self.run, self.lens, most=1 + side)
        return figures, width * 5 // 8 if figures and len(figures.all) > 1 else width

    def _words(self, width: int, most: int) -> list[Line]:
        if width < JOURNAL_FROM:
            entries = [[*text("journal: ", DIM + BOLD), *entry] for entry in journal(self.run)]
            return at_most(notes(self.run, width) + entries, most)
        left = width * 5 // 8
        entries = journal(self.run) or [text("No entries.", DIM)]
        blocks = at_most(notes(self.run, left), most - 1), entries[: most - 1]
        found, noted = (filled(block, max(map(len, blocks))) for block in blocks)
        right = width - left - GUTTER
        return beside([heading("FINDINGS", left), *found], left + GUTTER, [heading("JOURNAL", right), *noted])

    def _state(self, figures: Figures) -> Line:
        """The lens, where it is not the plain one."""
        lens, words = self.lens, []
        if lens.series is not None and lens.series != figures.axis.main.name:
            words.append(f"no {lens.series} here")
        if lens.by_time:
            words.append("by time" if figures.axis.by_time else "this log has no times")
        if lens.smoothing:
            words.append(lens.smoothing_label)
        if lens.zoom:
            words.append(f"zoom ×{2**lens.zoom:,}")
        return [*text(" "), *join([text(word, ACCENT) for word in words], " · ")]
