"""Stops that a person asks for, or takes back."""

from pathlib import Path

from esmon.control.mailbox import Mailbox, Stage
from esmon.control.messages import Entry, Request
from esmon.errors import EsmonError
from esmon.logs.library import Library


def mailbox_of(path: Path) -> Mailbox:
    """The mailbox of the one run at `path`. A folder of many runs is refused, not stopped wholesale."""
    if (mailbox := Mailbox(path)).read().card:
        return mailbox
    library = Library([path], once=True)
    library.refresh()
    paths = list(dict.fromkeys(run.path for run in library.runs.values()))
    if not paths:
        if mailbox.read().request:
            return mailbox
        raise EsmonError(f"{path}: no run here")
    if len(paths) > 1:
        raise EsmonError(f"{path} holds {len(paths)} runs; name the ones to stop, such as {paths[0]}")
    return Mailbox(paths[0])


def ask(mailbox: Mailbox, reason: str) -> str:
    """Request a stop, and say in a phrase what came of it."""
    mail = mailbox.read()
    if mail.receipt:
        return f"already {mail.receipt.state}"
    try:
        return (
            "stop requested"
            if mailbox.post(Request(mail.attempt, reason=reason))
            else "stop already requested"
        )
    except OSError as error:
        raise EsmonError(f"{mailbox.stop_path} could not be written: {error.strerror}") from None


def cancel(mailbox: Mailbox) -> str:
    mail = mailbox.read()
    if mail.stage is Stage.SEEN:
        return "too late: the job has seen the request"
    try:
        if not mailbox.remove_request():
            return "no request to cancel"
    except OSError as error:
        raise EsmonError(f"{mailbox.stop_path} could not be removed: {error.strerror}") from None
    mailbox.note(Entry("cancelled", attempt=mail.attempt))
    return "request cancelled"
