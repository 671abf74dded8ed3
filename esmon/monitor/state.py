"""A run's state in a word, and the reason in a phrase."""

from collections.abc import Iterable

from esmon.control.mailbox import Mail, Stage
from esmon.control.messages import Receipt
from esmon.judge.verdict import Finding, Standing, Verdict
from esmon.monitor.history import is_seen
from esmon.monitor.snapshot import State

NO_SIGN = "no sign of life"
# The findings that explain a stop. The others would read as reasons against it.
_CAUSES = ("diverged", "stuck", "lr_too_high", "overfitting", "lr_too_low", "underfitting")
_ENDINGS = {
    "stopped": State.STOPPED,
    "finished": State.FINISHED,
    "interrupted": State.INTERRUPTED,
    "failed": State.FAILED,
}


def finding_of(verdict: Verdict, code: str) -> Finding | None:
    return next((finding for finding in verdict.findings if finding.code == code), None)


def describe(
    verdict: Verdict, mail: Mail, alive: bool, doubt: str | None = None, dead: bool = False
) -> tuple[State, str]:
    if mail.receipt:
        state = State.RESTORED if mail.stage is Stage.RESTORED else _ENDINGS[mail.receipt.state or "finished"]
        return state, _ending(mail.receipt)
    if dead:
        if mail.stage is Stage.SEEN:
            return State.DEAD, "died while winding up; no receipt"
        return State.DEAD, "no heartbeat; nobody listening" if mail.stage else "no heartbeat, and no receipt"
    if mail.stage is Stage.SEEN:
        return State.SEEN, "the job is winding up"
    if is_seen(mail):
        return State.SEEN, "esmon run will end the job"
    if mail.stage is Stage.REQUESTED:
        return State.REQUESTED, "waiting for the job" if mail.card and alive else "nobody listening so far"

    if alive and verdict.due and not doubt:
        return State.STOP_NOW, _first(f for f in verdict.findings if f.code in _CAUSES) or verdict.due.reason
    finding = _first(verdict.findings)
    if diverged := finding_of(verdict, "diverged"):
        return State.DIVERGED, "diverged" if diverged.step is None else f"since step {diverged.step}"
    if not alive:
        stop = verdict.stop and f"the rule fires at step {verdict.stop.step}"
        return State.QUIET, verdict.refusal or stop or finding or NO_SIGN
    if stalled := finding_of(verdict, "stalled"):
        since = "" if stalled.step is None else f" since step {stalled.step}"
        return State.STALLED, f"alive, but silent{since}"
    if doubt:
        return State.HELD, doubt
    if not (standing := verdict.standing):
        return State.UNJUDGED, verdict.refusal or "no evaluation yet"
    if standing.holds:
        return State.HELD, standing.holds[0].phrase
    return (State.WAITING if standing.waited else State.IMPROVING), finding or _progress(standing, mail)


def _first(findings: Iterable[Finding]) -> str:
    return next((finding.code.replace("_", " ") for finding in findings), "")


def _progress(standing: Standing, mail: Mail) -> str:
    if standing.waited:
        left = max(1, standing.patience - standing.waited)
        return f"{left} evaluation{'s' if left > 1 else ''} left to improve"
    if standing.best == standing.latest:
        return "new best" + (f", at rate ×{mail.applied_scale:g}" if mail.cuts else "")
    return f"rate cut to ×{mail.applied_scale:g}" if mail.cuts else "patience not counting yet"


def _ending(receipt: Receipt) -> str:
    if receipt.restored_step is not None:
        return f"weights of step {receipt.restored_step}"
    return receipt.reason or "nothing restored"
