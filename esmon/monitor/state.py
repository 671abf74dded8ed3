"""A run's state in a word, and the reason in a phrase."""

from esmon.control.mailbox import Mail, Stage
from esmon.control.messages import Receipt
from esmon.judge.verdict import Declared, Verdict
from esmon.monitor.snapshot import State

_ENDINGS = {
    "stopped": State.STOPPED,
    "finished": State.FINISHED,
    "interrupted": State.INTERRUPTED,
    "failed": State.FAILED,
}


def declared_by(mail: Mail) -> Declared:
    card = mail.card
    return Declared(card.metric, card.mode, card.planned_steps, card.patience_from) if card else Declared()


def describe(verdict: Verdict, mail: Mail, alive: bool, doubt: str | None = None) -> tuple[State, str]:
    if mail.receipt:
        state = State.RESTORED if mail.stage is Stage.RESTORED else _ENDINGS[mail.receipt.state or "finished"]
        return state, _ending(mail.receipt)
    if mail.stage is Stage.SEEN:
        return State.SEEN, "the job is winding up"
    if mail.stage is Stage.REQUESTED:
        return State.REQUESTED, "waiting for the job" if mail.card and alive else "nobody listening so far"

    standing = verdict.standing
    finding = verdict.findings[-1].code if verdict.findings else ""
    if not alive:
        stop = verdict.stop and f"the rule fires at step {verdict.stop.step}"
        return State.QUIET, verdict.refusal or stop or finding
    if verdict.due:
        return (State.HELD, doubt) if doubt else (State.STOP_NOW, finding or verdict.due.reason)
    if not standing:
        return State.UNJUDGED, verdict.refusal or "no evaluation yet"
    if standing.holds:
        return State.HELD, standing.holds[0].phrase
    return (State.WAITING if standing.waited else State.IMPROVING), finding


def _ending(receipt: Receipt) -> str:
    if receipt.restored_step is not None:
        return f"weights of step {receipt.restored_step}"
    return receipt.reason or "nothing restored"
