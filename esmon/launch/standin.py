"""Does a job's side of the stop protocol for a job that knows nothing of it."""

from contextlib import suppress
from dataclasses import replace

from esmon.control.mailbox import CARD, RECEIPT, Mail, Mailbox
from esmon.control.messages import Ending, Entry, Receipt, Request
from esmon.monitor.snapshot import RunSnapshot


def take_over(run: RunSnapshot, earlier: Mail) -> None:
    """Clear what an earlier job left. Should the disk refuse, the monitor sees through it by itself."""
    mailbox = Mailbox(run.run.path)
    with suppress(OSError):
        if earlier.request:
            mailbox.withdraw(earlier.request)
        if earlier.receipt and mailbox.read().receipt == earlier.receipt:
            mailbox.remove(CARD)
            mailbox.remove(RECEIPT)


def acknowledge(run: RunSnapshot, request: Request) -> None:
    Mailbox(run.run.path).note(Entry("seen", step=request.stop_step, evidence=request.reason))


def decline_if_improved(run: RunSnapshot, request: Request) -> bool:
    best = run.verdict.standing.best if run.verdict.standing else None
    if not request.automatic or request.stop_step is None or run.verdict.due:
        return False
    if not best or best.step <= request.stop_step:
        return False
    mailbox = Mailbox(run.run.path)
    mailbox.note(Entry("declined", step=request.stop_step, evidence=f"improved at step {best.step}"))
    with suppress(OSError):
        mailbox.withdraw(request)
    return True


def sign_off(run: RunSnapshot, state: Ending, reason: str) -> None:
    """Leave the receipt. Raises OSError."""
    mailbox, verdict = Mailbox(run.run.path), run.verdict
    receipt = run.mail.receipt or Receipt(
        run.mail.attempt,
        last_step=verdict.standing.latest.step if verdict.standing else None,
        metric=verdict.metric.name if verdict.metric else None,
    )
    mailbox.write_receipt(replace(receipt, state=state, reason=reason))
    mailbox.remove_request()
    mailbox.note(Entry(state, attempt=receipt.attempt, step=receipt.last_step, evidence=reason))
