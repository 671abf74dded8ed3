"""One run and one rule give one verdict. The dashboard, the audit and the jobs all come here."""

import numpy as np

from esmon.judge.curves import Curve
from esmon.judge.divergence import Divergence, divergences
from esmon.judge.evidence import Evidence
from esmon.judge.findings import findings, in_order
from esmon.judge.flags import any_of, count_to_last
from esmon.judge.holds import AUTO_DELTA, LOSS_TURN, SCORE_TURN, broken, holds_on
from esmon.judge.patience import DIALECTS, runs_out, track
from esmon.judge.roles import Refusal, Roles
from esmon.judge.verdict import Declared, Finding, Hold, Point, Standing, Stop, Verdict
from esmon.series import Run
from esmon.settings import Delta, Rule

UNDECLARED = Declared()
_EXACT = Delta(0)


@np.errstate(all="ignore")  # diverged runs are everyday input
def judge(run: Run, rule: Rule, declared: Declared = UNDECLARED) -> Verdict:
    roles = Roles(run)
    metric, refusal = None, None
    try:
        metric = roles.metric(rule, declared)
    except Refusal as why:
        refusal = str(why)
    cast = roles.cast(metric)
    evidence = Evidence(run, metric, cast, declared)
    lost = divergences(evidence)
    verdict, fired = Verdict(), None
    if judged := evidence.judged:
        verdict, fired = _by_patience(evidence, judged, rule)
    if lost and rule.is_auto:
        verdict = _by_divergence(verdict, lost, judged, declared)

    found = findings(evidence, lost[-1] if lost and lost[-1].latest is not None else None, fired)
    if refusal:
        found += _unjudged(roles, rule, declared, refusal)
    return verdict._replace(metric=metric, refusal=refusal, findings=in_order(found), **cast._asdict())


def _by_patience(evidence: Evidence, judged: Curve, rule: Rule) -> tuple[Verdict, int | None]:
    """Also returns the evaluation at which the rule first fires."""
    dialect, declared = DIALECTS[rule.like], evidence.declared
    patience = dialect.patience if rule.patience == "auto" else rule.patience
    delta = rule.min_delta if isinstance(rule.min_delta, Delta) else AUTO_DELTA if rule.is_auto else _EXACT
    fresh = [
        step for step in (declared.patience_from, *(step for step, _ in declared.cuts)) if step is not None
    ]
    restart = int(judged.steps.searchsorted(max(fresh), side="right")) if fresh else 0
    progress = track(judged.values, judged.mode, delta, rule.warmup, restart, dialect)
    fired = runs_out(judged.values, progress, patience, rule.warmup, dialect)
    is_out = bool(fired[-1])

    holds: tuple[Hold, ...] = ()
    if is_out or (rule.is_auto and any_of(fired)):
        unheld, holds = holds_on(evidence, judged, progress.waited, fired, restart)
        fired = unheld if rule.is_auto else fired

    def stop(at: int) -> Stop:
        waited = int(progress.waited[at])
        reason = f"no improvement in {waited} evaluation{'' if waited == 1 else 's'}"
        if waited < patience:  # only a framework's dialect stops so soon
            reason = (
                f"{judged.name} is not finite"
                if judged.losses[at] == np.inf
                else "stop postponed by the warm-up"
            )
        return Stop(int(judged.steps[at]), _cause(evidence, judged, at, reason) if rule.is_auto else reason)

    first = int(fired.argmax()) if any_of(fired) else None
    standing = Standing(
        judged.point(-1),
        _point(judged, progress.best[-1]),
        int(progress.waited[-1]),
        patience,
        progress.target,
        holds if is_out else (),
    )
    verdict = Verdict(
        evaluations=len(judged),
        best=standing.best if first is None else _point(judged, progress.best[first]),
        stop=None if first is None else stop(first),
        due=stop(len(judged) - 1) if fired[-1] else None,
        standing=standing,
    )
    return verdict, first


def _cause(evidence: Evidence, judged: Curve, at: int, lull: str) -> str:
    """What has happened to the run by that evaluation, if more than a lull."""
    if judged.losses[at] == np.inf and broken(evidence, judged)[at]:
        onset = count_to_last(judged.losses < np.inf)[at]
        return f"{judged.name} not finite since step {judged.steps[onset]}"
    best, recent = int(judged.losses[: at + 1].argmin()), judged.levels[max(0, at - 2) : at + 1]
    least = LOSS_TURN if evidence.loss is judged else SCORE_TURN
    if not min(recent.tolist()) - judged.levels[best] > max(least, 2 * judged.line.scatter[at]):
        return lull
    trained = evidence.trained(judged)
    what = "overfitting" if trained is not None and trained[at] < trained[best] else "getting worse"
    then, now = judged.point(best).value, judged.point(at).value
    return f"{what}: {judged.name} went from {then:.4g} to {now:.4g}, {lull}"


def _by_divergence(
    verdict: Verdict, lost: list[Divergence], judged: Curve | None, declared: Declared
) -> Verdict:
    first, last = lost[0], lost[-1]
    if not verdict.stop or first.step <= verdict.stop.step:
        losses = judged.losses[: first.evaluations] if judged else np.zeros(0)
        best = _point(judged, losses.argmin()) if judged and np.isfinite(losses).any() else None
        verdict = verdict._replace(stop=Stop(first.step, f"diverged: {first}"), best=best)
    # A job resumed at the step where it was stopped must log again before it can be stopped again.
    if last.latest is not None and (declared.patience_from is None or last.latest > declared.patience_from):
        standing = verdict.standing and verdict.standing._replace(holds=())
        verdict = verdict._replace(due=Stop(last.latest, f"diverged: {last}"), standing=standing)
    return verdict


def _unjudged(roles: Roles, rule: Rule, declared: Declared, refusal: str) -> list[Finding]:
    splits = {role.split for role in roles.of.values()}
    if "val" in splits:
        return []
    if "test" in splits and not rule.test_is_validation:
        return [Finding("test_only", None, f"{refusal}. Better, hold out a validation set.")]
    if not declared.ended or rule.metric:  # a live job's first evaluation may be yet to come
        return []
    return [
        Finding(
            "no_validation", None, "No validation metric is logged. Log one, or name a series with --metric."
        )
    ]


def _point(curve: Curve, at: int | np.integer) -> Point | None:
    return None if at < 0 else curve.point(int(at))
