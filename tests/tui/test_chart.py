import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esmon.tui.chart.plot import AXIS_ROWS, Curve, Mark, Plot, draw
from esmon.tui.chart.scale import Scale
from esmon.tui.chart.sparkline import sparkline
from esmon.tui.chart.thinning import smoothed, split_at, thin, within
from esmon.tui.look import PLAIN

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(derandomize=True, deadline=None, max_examples=150)


def picture(steps, values, low=0, high=1, size=(48, 12), **extras):
    """The plotting area, the axis and the step labels, without the value labels."""
    x = Scale.over(int(min(steps[0], steps[-1])), int(np.max(steps)))
    plot = Plot(x, Scale(low, high), (Curve(np.asarray(steps), np.asarray(values), PLAIN),), **extras)
    lines = ["".join(segment.text for segment in line) for line in draw(plot, *size)]
    left = lines[-AXIS_ROWS].index("└") + 1
    *area, axis, labels = (line[left:] for line in lines)
    return area, axis, labels


def inked(row):
    return [column for column, cell in enumerate(row) if cell != " "]


def test_one_spike_one_dip_and_one_nan_show_among_five_million_points():
    values = np.full(5_000_000, 0.5, dtype=np.float32)
    values[[1_300_001, 2_560_003, 3_800_007]] = 1, np.nan, 0
    area, axis, _ = picture(np.arange(len(values)), values)
    assert inked(area[0]) == [10]
    assert inked(area[-1]) == [30]
    assert [column for column, cell in enumerate(axis) if cell == "!"] == [20]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_no_line_is_drawn_across_a_value_that_is_not_finite(bad):
    area, _, _ = picture([0, 1, 2, 3, 4], [0.5, 0.5, bad, 0.5, 0.5])
    assert sorted({column for row in area for column in inked(row)}) == [*range(11), *range(29, 40)]


def test_no_line_leads_back_to_where_a_restart_began():
    area, _, _ = picture([0, 10, 0, 10], [1.0, 1.0, 0.0, 0.0])
    assert [len(inked(row)) for row in area] == [40, *[0] * 8, 40]


def test_steps_that_keep_falling_are_drawn_as_a_band():
    area, _, _ = picture(np.tile(np.arange(100), 10_000), np.repeat(np.linspace(0, 1, 10_000), 100))
    assert set("".join(area)) == {"⣿"}


def test_a_mark_lies_on_its_point():
    area, _, _ = picture([0, 1, 2], [1.0, 0.0, 1.0], marks=(Mark(1, 0, "◆", PLAIN),))
    assert area[-1].index("◆") == 20


@pytest.mark.parametrize(
    ("last", "expected"),
    [(1, ["0", "1"]), (3, ["0", "1", "2", "3"]), (5_000_000, ["0", "5,000,000"])],
)
def test_step_ticks_are_whole_numbers(last, expected):
    assert picture([0, last], [0.0, 1.0])[2].split() == expected


def test_close_value_ticks_do_not_read_alike():
    plot = Plot(Scale(0, 1), Scale(0.999991, 0.999994), ())
    labels = ["".join(segment.text for segment in line).partition("┤") for line in draw(plot, 60, 10)]
    assert [text.strip() for text, tick, _ in labels if tick] == [f"0.99999{n}" for n in (4, 3, 2, 1)]


@seeded
@given(st.lists(st.tuples(st.integers(0, 60), st.floats()), min_size=1), st.integers(1, 20))
def test_thinning_keeps_each_buckets_extremes_and_gaps(points, parts):
    steps, values = (np.array(column) for column in zip(*sorted(points, key=lambda p: p[0]), strict=True))
    edges = np.linspace(0, 60, parts + 1)
    which = np.searchsorted(edges, steps, side="right")
    groups = [values[which == bucket] for bucket in np.unique(which)]
    buckets = thin(values, split_at(steps, edges))
    np.testing.assert_equal(buckets.low, [min(g[np.isfinite(g)], default=np.nan) for g in groups])
    np.testing.assert_equal(buckets.high, [max(g[np.isfinite(g)], default=np.nan) for g in groups])
    assert list(buckets.broken) == [not np.isfinite(g).all() for g in groups]


@pytest.mark.parametrize(
    ("values", "lower_is_better", "expected"),
    [
        ([0, 1, 2, 3, 4, 5, 6], False, "▁▂▃▄▅▆▇"),
        ([3, 3], False, "▄▄"),
        ([1, 2, np.nan, np.inf], False, "▁▇!!"),
        ([np.nan], True, "!"),
        ([5] * 350 + [1] + [5] * 349, True, "▇▇▇▁▇▇▇"),
        ([], True, ""),
    ],
)
def test_a_sparkline_keeps_the_best_and_shows_what_is_not_finite(values, lower_is_better, expected):
    line = sparkline(np.array(values, dtype=float), 7, PLAIN, lower_is_better)
    assert "".join(segment.text for segment in line) == expected


@pytest.mark.parametrize(
    ("values", "share", "expected"),
    [
        ([0, 3, 0, 6, 0, 3, 9], 0.6, [0, 1, 1.8, 2.4, 3.6, 4, 9]),
        ([1, 3, np.nan, 5, np.inf], 0.1, [1, 2, np.nan, 5, np.inf]),
    ],
)
def test_smoothing_is_a_centred_mean_that_keeps_both_ends_and_every_gap(values, share, expected):
    np.testing.assert_allclose(smoothed(np.arange(len(values)), np.array(values, float), share)[1], expected)


def test_smoothing_a_long_curve_does_not_shift_it():
    steps = np.arange(100_000)
    x, y = smoothed(steps, steps + 1000.0 * (-1) ** steps, 0.04)
    np.testing.assert_allclose(y[5:-5], x[5:-5], atol=5)


def test_a_zoomed_curve_ends_where_it_crosses_the_edges():
    x, y = within(np.array([0, 10, 20, 30]), np.array([0.0, 10, 0, 10]), 5, 22)
    assert (list(x), list(y)) == ([5, 10, 20, 22], [5, 10, 0, 2])
