import time

from esmon.cli.options import Flag, Paths
from esmon.control.mailbox import Mailbox, Stage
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
    from esmon.monitor import requests

    mailboxes = [requests.mailbox_of(run) for run in runs]
    for mailbox in mailboxes:
        _say(mailbox, requests.cancel(mailbox) if cancel else requests.ask(mailbox, reason))
    if cancel or not wait:
        return 0
    deadline = time.monotonic() + timeout
    return max([_wait(mailbox, deadline) for mailbox in mailboxes])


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
