"""Making requests of a job, and taking them back."""

from contextlib import suppress
from pathlib import Path

from esmon.control.mailbox import RECEIPT, Mail, Mailbox
from esmon.control.messages import Cut, Entry, Receipt, Request
from esmon.errors import EsmonError
from esmon.logs.library import Library
from esmon.monitor.history import is_seen, may_go_on
from esmon.monitor.snapshot import RunSnapshot
from esmon.series import Run

LAST_FLUSH_SECONDS = 300  # after its receipt; tensorboardX may hold points back for two minutes


def mailbox_of(path: Path) -> Mailbox:
    """The mailbox of the one run at `path`. A folder of many runs is refused, not stopped wholesale."""
    if (mailbox := Mailbox(path)).read().card:
        return mailbox
    paths = list(dict.fromkeys(run.path for run in _runs_at(path)))
    if not paths:
        if mailbox.read().request:
            return mailbox
        raise EsmonError(f"{path}: no run here")
    if len(paths) > 1:
        raise EsmonError(f"{path} holds {len(paths)} runs; name the ones to stop, such as {paths[0]}")
    return Mailbox(paths[0])


def outlived_receipt(mailbox: Mailbox, path: Path) -> Receipt | None:
    """The receipt, if a job with no card has logged at `path` long after it, by the file system's clock."""
    if not (receipt := mailbox.read().receipt):
        return None
    logged = max((run.modified or 0 for run in _runs_at(path)), default=0)
    with suppress(FileNotFoundError):  # a new job has just removed it
        signed = mailbox.path_of(RECEIPT).stat().st_mtime
        return receipt if logged > signed + LAST_FLUSH_SECONDS else None
    return None


def make(mailbox: Mailbox, due: Request | Cut, run: RunSnapshot, stale: Request | None) -> None:
    """The rule's request, in place of `stale`, which was for an earlier job. Raises OSError."""
    if isinstance(due, Cut):
        reason = run.verdict.due.reason if run.verdict.due else None
        mailbox.post_cut(due.attempt, due.scale, due.step, str(run.rule), reason)
        return
    if stale:
        mailbox.withdraw(stale)
    ending = mailbox.read().receipt if run.mail.card is None else None  # an earlier job's
    if mailbox.post(due, str(run.rule)) and mailbox.read().receipt not in (None, ending):
        mailbox.withdraw(due)  # it ended by itself in the same instant


def ask(mailbox: Mailbox, reason: str, mail: Mail | None = None) -> str:
    """Request a person's stop, and say in a phrase what came of it."""
    mail = mail or mailbox.read()
    if mail.receipt and not may_go_on(mail):
        return f"already {mail.receipt.state or 'finished'}"
    try:
        is_new = mailbox.post(Request(mail.attempt, reason=reason))
    except OSError as error:
        raise EsmonError(f"{mailbox.stop_path} could not be written: {error.strerror}") from None
    if mail.receipt:
        return "interrupted; it will stop if it is resumed"
    return "stop requested" if is_new else "stop already requested"


def cancel(mailbox: Mailbox) -> str:
    mail = mailbox.read()
    if mail.card and is_seen(mail):
        return "too late: the job has seen the request"
    try:
        if not mailbox.remove_request():
            return "no request to cancel"
    except OSError as error:
        raise EsmonError(f"{mailbox.stop_path} could not be removed: {error.strerror}") from None
    mailbox.note(Entry("cancelled", attempt=mail.attempt))
    return "request cancelled"


def _runs_at(path: Path) -> list[Run]:
    library = Library([path], once=True)
    library.refresh()
    return list(library.runs.values())
