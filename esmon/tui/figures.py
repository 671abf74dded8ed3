"""From a run to its charts: which series are drawn, on what scale, and what is marked on them."""

import math
from dataclasses import dataclass

import numpy as np
from rich.segment import Segment

from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import number, printable
from esmon.series import Series
from esmon.tui.chart.plot import STRETCH, UPRIGHT, Curve, Mark, Plot, Stretch, Upright
from esmon.tui.chart.scale import Scale
from esmon.tui.chart.thinning import split_evenly, thin
from esmon.tui.facts import lower_is_better, main_series
from esmon.tui.line import Line
from esmon.tui.look import ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, SECOND, WARNING

BEST = "◆"
LOG_FROM = 3  # a loss that spans this factor hides its ending on a linear scale


@dataclass(frozen=True)
class Figure:
    plot: Plot
    legend: list[Line]  # an entry for each curve


@dataclass(frozen=True)
class Marking:
    """What the rule and the job have made of the judged metric."""

    marks: tuple[Mark, ...]
    uprights: tuple[Upright, ...]
    stretches: tuple[Stretch, ...]
    key: list[Line]


def figures(run: RunSnapshot, marking: Marking, most: int) -> list[Figure]:
    """The main series' chart and, if `most` allows, losses under a score or a score under losses."""
    main = main_series(run)
    if not main:
        return []
    verdict = run.verdict
    losses = [name for name in (verdict.validation_loss, verdict.training_loss) if name]
    if main.name == verdict.validation_loss:
        wanted = [losses, [verdict.validation_score] if verdict.validation_score else []]
    else:
        wanted = [[main.name], [name for name in losses if name != main.name]]
    # A batch counter is no step axis for other series to share.
    found = ([run.run.series[name] for name in names] for names in wanted[:most])
    groups = [
        kept
        for group in found
        if (kept := [s for s in group if s.name == main.name or (s and not s.per_batch)])
    ]

    steps = [end for group in groups for s in group for end in (int(s.steps.min()), int(s.steps.max()))]
    steps += [int(upright.x) for upright in marking.uprights]
    x = Scale.over(min(steps), max(*steps, min(steps) + 1))
    return [_figure(run, group, x, marking, is_main=group is groups[0]) for group in groups]


def mark(run: RunSnapshot) -> Marking:
    marks, uprights, stretches, key = [], [], [], []
    standing, main = run.verdict.standing, main_series(run)
    if standing and standing.best:
        best = standing.best
        marks.append(Mark(best.step, best.value, BEST, GOOD + BOLD))
        key.append(
            [Segment(BEST, GOOD + BOLD), Segment(f" best {number(best.value)} @ {best.step:,}", PLAIN)]
        )
    if standing and standing.waited and main and len(steps := main.current.steps):
        stretches.append(
            Stretch(int(steps[max(len(steps) - 1 - standing.waited, 0)]), int(steps[-1]), WARNING)
        )
        count = f" patience {standing.waited}/{standing.patience}"
        key.append([Segment(STRETCH * 2, WARNING), Segment(count, PLAIN)])
    if stop := _stop(run):
        word, step = stop
        uprights.append(Upright(step, BAD))
        key.append([Segment(UPRIGHT, BAD), Segment(f" {word} @ {step:,}", PLAIN)])
    return Marking(tuple(marks), tuple(uprights), tuple(stretches), key)


def _stop(run: RunSnapshot) -> tuple[str, int] | None:
    """Where the job did stop; failing that, where it was asked to; failing that, where the rule fired."""
    receipt, request, verdict = run.mail.receipt, run.mail.request, run.verdict
    if receipt and receipt.state == "stopped" and receipt.last_step is not None:
        return "stopped", receipt.last_step
    if request and request.stop_step is not None:
        return "stop requested", request.stop_step
    fired = verdict.due or verdict.stop
    return ("rule fired", fired.step) if fired else None


def _figure(run: RunSnapshot, group: list[Series], x: Scale, marking: Marking, is_main: bool) -> Figure:
    """The first of `group` is drawn in front, and the second dotted."""
    curves: list[Curve] = []
    legend = []
    y = _value_scale(group, lower_is_better(run, group[0].name))
    for series, style, dotted in zip(group, (ACCENT + BOLD, SECOND), (False, True), strict=False):
        current = series.current
        curves.insert(0, Curve(current.steps, current.values, style, dotted))
        sample = Segment("⠂⠂ " if dotted else "⠒⠒ ", style)
        legend.append([sample, Segment(printable(series.name), style), *_latest(current, y)])
    # The whole log goes behind: what the current points do not cover is what was superseded.
    behind = [Curve(s.steps, s.values, DIM, dotted=True) for s in group if s.superseded is not None]
    if y.log:
        legend.append([Segment("log scale", DIM)])
    marks, stretches = (marking.marks, marking.stretches) if is_main else ((), ())
    return Figure(Plot(x, y, (*behind, *curves), marks, marking.uprights, stretches), legend)


def _latest(series: Series, y: Scale) -> Line:
    """A curve that has left the chart must not seem to have ended."""
    if not series:
        return []
    value = float(series.values[-1])
    outside = " (below the chart)" if value < y.low else " (above the chart)" if value > y.high else ""
    return [Segment(f" {number(value)}", PLAIN), Segment(outside, DIM)]


def _value_scale(group: list[Series], falls: bool) -> Scale:
    """All of the first series' current points, and as much of the rest as does not flatten those."""
    ranges = [found for series in group for part in (series.current, series) if (found := _range(part))]
    if not ranges:
        return Scale(0, 1)
    (low, high), least, most = ranges[0], min(r[0] for r in ranges), max(r[1] for r in ranges)
    log = falls and low > 0 and high / LOG_FROM > low
    if log:
        reach = high / low
        return Scale.over(max(least, low / reach), min(most, high * reach), log)
    reach = (high - low) or math.inf
    return Scale.over(max(least, low - reach), min(most, high + reach))


def _range(series: Series) -> tuple[float, float] | None:
    """Of the finite values."""
    if not series:
        return None
    whole = thin(series.values, split_evenly(len(series), 1))
    return None if np.isnan(whole.low[0]) else (float(whole.low[0]), float(whole.high[0]))
