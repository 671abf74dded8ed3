"""What an audit says of one run, in small plain values that can leave the process that read it."""

import math
from typing import NamedTuple

import numpy as np

from esmon.control.mailbox import Mail
from esmon.control.messages import Entry, Receipt
from esmon.judge import judge
from esmon.judge.curves import logged_by, shares_axis
from esmon.judge.verdict import Point, Verdict
from esmon.monitor.declared import declared_by
from esmon.monitor.uptime import pacemaker, uptime
from esmon.series import Run, Series
from esmon.settings import Rule
from esmon.vocabulary import role_of

SKETCH_POINTS = 400


class Loss(NamedTuple):
    """How far one value of the metric falls short of a better one."""

    amount: float  # NaN where the worse one is not finite
    share: float  # of the larger of the two

    @classmethod
    def between(cls, better: float, worse: float) -> Loss:
        if not math.isfinite(amount := abs(worse - better)):
            return cls(math.nan, 1.0)
        return cls(amount, amount and amount / max(abs(better), abs(worse)))


class Effort(NamedTuple):
    steps: int = 0
    seconds: float | None = None  # None where the log has no times


class Sketch(NamedTuple):
    """A series cut down for drawing."""

    name: str
    steps: list[int]
    values: list[float]


class Account(NamedTuple):
    name: str
    path: str
    files: list[str]
    points: int
    rule: Rule
    verdict: Verdict
    spent: Effort
    saved: Effort  # by stopping where the rule first fires
    last_loses: Loss | None  # the last weights, against those to restore
    later_best: Point | None  # if the run did better after the stop
    gave_up: Loss | None
    test: dict[str, float | None]
    test_step: int | None  # None: the log does not say which weights were scored
    l2: float | None
    l2_counts_evaluations: bool  # the log's steps may be epochs
    receipt: Receipt | None
    journal: tuple[Entry, ...]
    sketches: tuple[Sketch, ...] = ()  # the metric, if there is one, and then the losses


@np.errstate(all="ignore")
def account_of(run: Run, rule: Rule, mail: Mail, sketch: bool = False) -> Account:
    verdict = judge(run, rule, declared_by(mail, True, run.restores_itself))
    judged = run.current(verdict.metric.name if verdict.metric else None)
    training, rate = run.current(verdict.training_loss), run.current(verdict.learning_rate)
    best, standing = verdict.best, verdict.standing
    later = standing.best if standing and standing.best != best else None
    if later and best and later.step == best.step:  # a NaN that some framework keeps as its best
        later = None
    last_loses = None
    if standing and best and verdict.metric:
        is_better = (standing.latest.value - best.value) * (1 if verdict.metric.mode == "min" else -1) < 0
        is_better &= math.isfinite(standing.latest.value)
        last_loses = Loss(0.0, 0.0) if is_better else Loss.between(best.value, standing.latest.value)
    drawn = (judged, training, run.current(verdict.validation_loss)) if sketch else ()
    return Account(
        run.name,
        str(run.path),
        list(map(str, run.files)),
        run.points,
        rule,
        verdict,
        *_efforts(run, verdict, judged, training),
        last_loses,
        later,
        Loss.between(later.value, best.value if best else math.nan) if later else None,
        *_test_scores(run, verdict, mail.receipt),
        _l2(rate, judged, best.step) if rate and judged and best else None,
        bool(rate and judged and rate.steps[-1] - rate.steps[0] <= len(judged)),
        mail.receipt,
        mail.journal,
        tuple(_sketch(each, judged) for each in dict.fromkeys(drawn) if each),
    )


def _efforts(
    run: Run, verdict: Verdict, judged: Series | None, training: Series | None
) -> tuple[Effort, Effort]:
    """What the whole run took, and the part of that after the stop."""
    if judged and training and not shares_axis(training, judged):
        training = None
    if not (curves := [series for series in (judged, training) if series]):
        return Effort(), Effort()
    first, last = min(each.steps.item(0) for each in curves), max(each.steps.item(-1) for each in curves)
    stop = min(verdict.stop.step, last) if verdict.stop else last
    spent, saved = Effort(last - min(first, 0)), Effort(last - stop)
    if not (clock := uptime(run, verdict)):
        return spent, saved

    def seconds_to(step: int) -> float:
        counts = ((each, int(each.steps.searchsorted(step, "right"))) for each in curves)
        seconds = [clock.at(each, count - 1) for each, count in counts if count and each.clock == clock.clock]
        return max(seconds) if seconds and all(map(math.isfinite, seconds)) else math.nan

    end, until_stop, earlier_jobs = seconds_to(last), seconds_to(stop), 0.0
    if (pace := pacemaker(run, verdict)) and pace.superseded is not None:  # the folder may have been reused
        earlier_jobs = clock.at(pace, int(pace.superseded.argmin())) - clock.at(pace, 0)
    if end > earlier_jobs:
        spent = spent._replace(seconds=end - earlier_jobs)
        saved = saved if math.isnan(until_stop) else saved._replace(seconds=max(0.0, end - until_stop))
    return spent, saved


def _test_scores(
    run: Run, verdict: Verdict, receipt: Receipt | None
) -> tuple[dict[str, float | None], int | None]:
    """Of the weights to restore if they were scored, else the last logged. Never the test set's best."""
    if receipt and receipt.test:
        return dict(receipt.test), receipt.restored_step
    if verdict.metric and role_of(verdict.metric.name).split == "test":
        return {}, None  # it stands in for validation
    names = (name for name in run.series if (role := role_of(name)).split == "test" and role.mode)
    tests = [series for name in names if len(series := run.series[name].current)]
    if not tests:
        return {}, None
    step = verdict.best.step if verdict.best else None
    if step is not None and all(len(each) > 1 and step in each.steps for each in tests):
        return {each.name: float(each.values[each.steps == step][-1]) for each in tests}, step
    return {each.name: float(each.values[-1]) for each in tests}, None


def _l2(rate: Series, judged: Series, best: int) -> float | None:
    """1/Σ(learning rate): each logged rate stands for the steps since the one before."""
    count = int(logged_by(rate, judged)[(judged.steps == best).argmax()])
    if not count:
        return None
    steps, values = rate.steps[:count], rate.values[:count]
    spans = np.subtract(steps[1:], steps[:-1], dtype=float)
    total = values.item(0) * max(1, steps.item(0)) + float(np.maximum(spans, 1, out=spans) @ values[1:])
    return 1 / total if 0 < total < np.inf else None


def _sketch(series: Series, judged: Series | None) -> Sketch:
    """On the judged metric's axis. A long series keeps the lowest and highest point of each stretch."""
    steps, values = series.steps, series.values
    if judged and series is not judged and not shares_axis(series, judged):
        places = np.append(0, logged_by(series, judged))
        steps = np.interp(np.arange(1, len(series) + 1), places, np.append(0, judged.steps)).astype(np.int64)
    if len(values) > SKETCH_POINTS:
        size = -(-2 * len(values) // SKETCH_POINTS)
        stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
        starts = np.arange(0, len(values), size)
        kept = np.sort(np.concatenate([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)]))
        steps, values = steps[kept], values[kept]
    return Sketch(series.name, steps.tolist(), values.tolist())
