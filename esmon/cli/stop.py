import time

from esmon.cli.options import Flag, Paths
from esmon.control.mailbox import Mailbox, Stage
from esmon.control.messages import Entry, Request
from esmon.errors import EsmonError
from esmon.report.text import printable


def stop(
    runs: Paths,
    /,
    *,
    wait: Flag = False,
    timeout: float = 120,
    cancel: Flag = False,
    reason: str = "asked by hand",
) -> int:
    """Ask jobs to stop and restore their best weights.

    Parameters
    ----------
    runs
        Each run's folder, or its log file where runs share a folder.
    wait
        Wait for the jobs' receipts. The exit status is 1 if one does not come.
    timeout
        Seconds to wait.
    cancel
        Take a request back.
    reason
        Recorded in the sentinel and the journal.
    """
    from esmon.monitor.requests import mailbox_of

    mailboxes = [mailbox_of(run) for run in runs]
    for mailbox in mailboxes:
        try:
            _say(mailbox, _cancel(mailbox) if cancel else _request(mailbox, reason))
        except OSError as error:
            raise EsmonError(f"{mailbox.stop_path}: {error.strerror}") from None
    if cancel or not wait:
        return 0
    deadline = time.monotonic() + timeout
    return max([_wait(mailbox, deadline) for mailbox in mailboxes])


def _request(mailbox: Mailbox, reason: str) -> str:
    mail = mailbox.read()
    if mail.receipt:
        return f"already {mail.receipt.state}"
    return (
        "stop requested" if mailbox.post(Request(mail.attempt, reason=reason)) else "stop already requested"
    )


def _cancel(mailbox: Mailbox) -> str:
    mail = mailbox.read()
    if mail.stage is Stage.SEEN:
        return "too late: the job has seen the request"
    if not mailbox.remove_request():
        return "no request to cancel"
    mailbox.note(Entry("cancelled", attempt=mail.attempt))
    return "request cancelled"


def _wait(mailbox: Mailbox, deadline: float) -> int:
    while not (mail := mailbox.read()).receipt:
        if time.monotonic() > deadline:
            _say(mailbox, "seen, but no receipt yet" if mail.stage is Stage.SEEN else "nobody listening")
            return 1
        time.sleep(0.1)
    step = mail.receipt.restored_step
    _say(
        mailbox, f"{mail.receipt.state}; " + ("nothing restored" if step is None else f"restored step {step}")
    )
    return 0


def _say(mailbox: Mailbox, news: str) -> None:
    print(printable(f"{mailbox.stop_path.parent}: {news}"), flush=True)
