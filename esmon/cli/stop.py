import time
from typing import TYPE_CHECKING

from esmon.cli.options import Flag, Paths
from esmon.cli.watch import check_seconds
from esmon.control.mailbox import STOP, Mailbox
from esmon.report.text import printable

if TYPE_CHECKING:
    from esmon.monitor.answers import Awaited

_LOOK_SECONDS = 0.1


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
        Wait for the jobs' receipts. The exit status is 1 unless each has stopped or finished.
    timeout
        Seconds to wait for a job that is alive.
    cancel
        Take a request back.
    reason
        Recorded in the sentinel and the journal.
    """
    from esmon.monitor import requests
    from esmon.monitor.answers import Awaited

    check_seconds("timeout", timeout, zero=True)
    awaited = {}
    for run in runs:
        mailbox = requests.mailbox_of(run)
        awaited[mailbox] = Awaited(mailbox, requests.outlived_receipt(mailbox, run))
    for mailbox, job in awaited.items():
        _say(mailbox, requests.cancel(mailbox) if cancel else requests.ask(mailbox, reason, job.mail()))
    return 0 if cancel or not wait else _wait(awaited, timeout)


def _wait(awaited: "dict[Mailbox, Awaited]", timeout: float) -> int:
    began, status = time.monotonic(), 0
    said = set()
    while awaited:
        now = time.monotonic() - began
        for mailbox, job in list(awaited.items()):
            answer = job.look(now, is_last=now >= timeout)
            if answer and (mailbox, answer) not in said:
                said.add((mailbox, answer))
                _say(mailbox, answer.phrase)
            if answer and answer.status is not None:
                status = max(status, answer.status)
                del awaited[mailbox]
        time.sleep(_LOOK_SECONDS if awaited else 0)
    return status


def _say(mailbox: Mailbox, news: str) -> None:
    run = str(mailbox.stop_path).removesuffix(STOP)[:-1] or "."
    print(printable(f"{run}: {news}"), flush=True)
