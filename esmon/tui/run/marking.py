"""What the rule and the job have made of a run, as marks for its charts and a key to them."""

from dataclasses import dataclass, field

from rich.segment import Segment
from rich.style import Style

from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import number
from esmon.tui.chart.plot import LEVEL, STRETCH, UPRIGHT, Level, Mark, Stretch, Upright
from esmon.tui.line import Line
from esmon.tui.look import BAD, BOLD, GOOD, PLAIN, THIRD, WARNING
from esmon.tui.run.axis import Axis

BEST, RESTART, CUT = "◆", "↺", "▾"
MOST_UPRIGHTS = 40  # of a kind; more would hide the curve


@dataclass
class Marking:
    marks: list[Mark] = field(default_factory=list)  # these three go on the judged metric's chart alone
    stretches: list[Stretch] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    uprights: list[Upright] = field(default_factory=list)
    key: list[Line] = field(default_factory=list)

    def explain(self, glyph: str, style: Style, words: str) -> None:
        self.key.append([Segment(glyph, style), Segment(f" {words}", PLAIN)])


def mark(run: RunSnapshot, axis: Axis) -> Marking:
    marking = Marking()
    _mark_standing(run, axis, marking)
    if restarts := run.run.restarts:
        marking.uprights += [Upright(axis.step(step), THIRD, RESTART) for step in restarts[-MOST_UPRIGHTS:]]
        times = f"{len(restarts):,} restarts, the last" if len(restarts) > 1 else "restart"
        marking.explain(RESTART, THIRD, f"{times} from {restarts[-1]:,}")
    if cuts := run.mail.cuts:
        marking.uprights += [Upright(axis.step(step), WARNING, CUT) for step, _ in cuts[-MOST_UPRIGHTS:]]
        marking.explain(CUT, WARNING, f"lr cut to ×{cuts[-1][1]:.3g} @ {cuts[-1][0]:,}")
    if stop := _stop(run):
        word, step = stop
        marking.uprights.append(Upright(axis.step(step), BAD))
        marking.explain(UPRIGHT, BAD, f"{word} @ {step:,}")
    return marking


def _mark_standing(run: RunSnapshot, axis: Axis, marking: Marking) -> None:
    standing, metric = run.verdict.standing, run.verdict.metric
    if not standing or not metric or not (judged := run.run.series.get(metric.name)):
        return
    if best := standing.best:
        marking.marks.append(Mark(axis.step(best.step), best.value, BEST, GOOD + BOLD))
        marking.explain(BEST, GOOD + BOLD, f"best {number(best.value)} @ {best.step:,}")
    if not len(steps := judged.current.steps):
        return
    since = axis.step(int(steps[max(len(steps) - 1 - standing.waited, 0)]))
    if standing.waited:
        marking.stretches.append(Stretch(since, axis.step(int(steps[-1])), WARNING))
        marking.explain(STRETCH * 2, WARNING, f"patience {standing.waited}/{standing.patience}")
    if standing.target is not None and not run.mail.receipt:
        marking.levels.append(Level(since, standing.target, GOOD))
        marking.explain(LEVEL * 2, GOOD, f"to beat {number(standing.target)}")


def _stop(run: RunSnapshot) -> tuple[str, int] | None:
    """Where the job did stop; failing that, where it was asked to; failing that, where the rule fired."""
    receipt, request, verdict = run.mail.receipt, run.mail.request, run.verdict
    if receipt and receipt.state == "stopped" and receipt.last_step is not None:
        return "stopped", receipt.last_step
    if request and request.stop_step is not None:
        return "stop requested", request.stop_step
    first, best = verdict.stop, run.best
    has_recovered = first and best and best.step > first.step
    fired = verdict.due if run.alive and has_recovered and verdict.due else first or verdict.due
    return ("rule fired", fired.step) if fired else None
