"""`esmon stop`: ask jobs to stop, and wait for their answers."""

import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from esmon.cli import amounts, options
from esmon.control.mailbox import STOP, Mailbox
from esmon.report.text import printable

if TYPE_CHECKING:
    from esmon.monitor.answers import Awaited

SUMMARY = "Ask jobs to stop and restore their best weights."
EXAMPLES = ("esmon stop runs/a --wait", "esmon stop runs/a --cancel")
_LOOK_SECONDS = 0.1


def declare(parser: ArgumentParser) -> None:
    options.add_paths(parser, "Each run's folder, or its log file where runs share a folder.", "RUN")
    add = parser.add_argument
    add(
        "--wait",
        action="store_true",
        help="Wait for the jobs' receipts. The exit status is 1 unless each has stopped or finished.",
    )
    add(
        "--timeout",
        metavar="SECONDS",
        type=amounts.seconds,
        default=120,
        help="How long to wait for a job that is alive. Default: %(default)s.",
    )
    add("--cancel", action="store_true", help="Take a request back.")
    add("--reason", metavar="TEXT", default="asked by hand", help="Recorded in the sentinel and the journal.")


def run(given: Namespace) -> int:
    from esmon.monitor import requests
    from esmon.monitor.answers import Awaited

    awaited = {}
    for path in given.paths:
        mailbox = requests.mailbox_of(path)
        awaited[mailbox] = Awaited(mailbox, requests.outlived_receipt(mailbox, path))
    for mailbox, job in awaited.items():
        news = requests.cancel(mailbox) if given.cancel else requests.ask(mailbox, given.reason, job.mail())
        _say(mailbox, news)
    return 0 if given.cancel or not given.wait else _wait(awaited, given.timeout)


def _wait(awaited: dict[Mailbox, Awaited], timeout: float) -> int:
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
