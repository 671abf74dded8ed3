"""Follows a person's stop until the job has answered it, or plainly will not."""

from dataclasses import dataclass

from esmon.control.mailbox import Mail, Mailbox
from esmon.control.messages import Receipt
from esmon.monitor.history import is_seen, without_job
from esmon.monitor.lag import longest_pause

# With no card there is no heartbeat to go by; `esmon run` answers in the journal within its next look.
_ANSWER_SECONDS = 3


@dataclass(frozen=True)
class Answer:
    phrase: str
    status: int | None = None  # the exit status, once there is no more to wait for


class Awaited:
    def __init__(self, mailbox: Mailbox, outlived: Receipt | None = None) -> None:
        """`outlived`: an earlier job's receipt, which answers nothing."""
        self._mailbox, self._outlived = mailbox, outlived
        self._card = self.mail().card
        self._changed, self._beats = 0.0, False

    def mail(self) -> Mail:
        mail = self._mailbox.read()
        return without_job(mail) if self._outlived and mail.receipt == self._outlived else mail

    def look(self, now: float, is_last: bool) -> Answer | None:
        """`now`: seconds since the request."""
        mail = self.mail()
        if mail.receipt:
            return _ending(mail.receipt)
        card = mail.card
        if card != self._card:
            self._card, self._changed, self._beats = card, now, True
        promised = bool(card and card.heartbeat_seconds)
        pause = longest_pause(self._mailbox.stop_path.parent, card) + (0 if promised else _ANSWER_SECONDS)
        is_silent = now - self._changed > pause
        if is_seen(mail):
            if is_silent and promised and card and card.stopping:
                return Answer("seen, but the job died before it left a receipt", 1)
            return Answer("seen, but no receipt yet", 1) if is_last else Answer("seen; the job is winding up")
        if not mail.request:
            return Answer("the request was taken away, and there is no receipt", 1)
        # A card that promises no heartbeat says nothing by standing still.
        if (is_silent and (promised or not card)) or (is_last and not self._beats):
            why = "its heartbeat stands still" if promised else "no job has answered"
            return Answer(f"nobody listening: {why}; the request stays", 1)
        return Answer("the job is alive, but has not looked at the request yet", 1) if is_last else None


def _ending(receipt: Receipt) -> Answer:
    state, step = receipt.state or "finished", receipt.restored_step
    outcome = "nothing restored" if step is None else f"restored step {step}"
    return Answer(f"{state}; {outcome}", 0 if state in ("stopped", "finished") else 1)
