"""One run and one rule give one verdict. The dashboard, the audit and the jobs all come here."""

from collections.abc import Iterator

import numpy as np

from esmon.judge import findings, holds
from esmon.judge.curves import mean_between
from esmon.judge.patience import as_loss, track
from esmon.judge.roles import Cast, Refusal, Roles
from esmon.judge.verdict import Declared, Finding, Hold, Metric, Point, Standing, Stop, Verdict
from esmon.series import Flags, Run, Series
from esmon.settings import Delta, Rule
from esmon.vocabulary import role_of

AUTO_PATIENCE, AUTO_DELTA = 5, Delta(1e-4, relative=True)
UNDECLARED = Declared()


@np.errstate(all="ignore")  # diverged runs are everyday input
def judge(run: Run, rule: Rule, declared: Declared = UNDECLARED) -> Verdict:
    roles = Roles(run)
    try:
        metric = roles.metric(rule, declared)
    except Refusal as refusal:
        return Verdict(refusal=str(refusal), **vars(roles.cast(None)))
    cast = roles.cast(metric)
    series = run.series[metric.name].current
    if not len(series):
        return Verdict(metric, **vars(cast))

    patience = AUTO_PATIENCE if rule.patience == "auto" else rule.patience
    delta = rule.min_delta if isinstance(rule.min_delta, Delta) else None
    excused = rule.warmup
    if declared.patience_from is not None:
        excused = max(excused, int(np.searchsorted(series.steps, declared.patience_from, side="right")))
    progress = track(
        series.values, metric.mode, delta or (AUTO_DELTA if rule.patience == "auto" else Delta(0)), excused
    )
    reasons = dict(_holds(run, series, metric, cast))
    fired = progress.waited >= patience
    if rule.patience == "auto":
        fired &= ~np.logical_or.reduce(list(reasons.values()))

    def point(at: int) -> Point | None:
        return None if at < 0 else Point(int(series.steps[at]), float(series.values[at]))

    def stop(at: int) -> Stop | None:
        waited = progress.waited[at]
        reason = f"no improvement in {waited} evaluation{'s' if waited > 1 else ''}"
        return Stop(int(series.steps[at]), reason) if fired[at] else None

    first = int(np.argmax(fired)) if fired.any() else -1
    waited = int(progress.waited[-1])
    standing = Standing(
        Point(int(series.steps[-1]), float(series.values[-1])),
        point(progress.best[-1]),
        waited,
        patience,
        progress.target,
        tuple(hold for hold, where in reasons.items() if where[-1] and waited >= patience),
    )
    return Verdict(
        metric,
        evaluations=len(series),
        best=point(progress.best[first]),
        stop=stop(first),
        due=stop(-1),
        standing=standing,
        findings=tuple(_findings(run, metric, cast)),
        **vars(cast),
    )


def _holds(run: Run, series: Series, metric: Metric, cast: Cast) -> Iterator[tuple[Hold, Flags]]:
    yield Hold("trend", "may still be improving"), holds.trend(as_loss(series.values, metric.mode))
    other = cast.validation_score if metric.name == cast.validation_loss else cast.validation_loss
    if other and (mode := role_of(other).mode):
        progress = track(mean_between(run.series[other].current, series), mode, AUTO_DELTA)
        yield Hold("disagreement", f"{other} is still improving"), progress.waited < AUTO_PATIENCE


def _findings(run: Run, metric: Metric, cast: Cast) -> Iterator[Finding]:
    if cast.validation_loss and len(loss := run.series[cast.validation_loss].current):
        if cast.training_loss:
            yield from findings.overfitting(loss, run.series[cast.training_loss].current)
        if score := cast.validation_score:
            mode = metric.mode if score == metric.name else role_of(score).mode
            yield from findings.disagreement(loss, run.series[score].current, mode or "max")
