"""`esmon demo`: real training jobs under the armed dashboard."""

import subprocess
import sys
import tempfile
import threading
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.cli import display, signals
from esmon.cli.extra import not_installed
from esmon.errors import EsmonError
from esmon.settings import Rule

if TYPE_CHECKING:
    from esmon.monitor.live import Monitor

SUMMARY = "Train a few real models under the armed dashboard, in a scratch folder."
EXAMPLES = ("esmon demo",)
JOBS = {
    "lr0.005": "--lr 0.005 --epochs 80",
    "lr0.02": "--lr 0.02",
    "lr0.05": "--lr 0.05",
    "lr30": "--lr 30",
}
RULE = Rule(patience=5)
_LAST_LOOK_SECONDS = 2


def declare(parser: ArgumentParser) -> None:
    help = "Print one line an event, and end when the jobs have."
    parser.add_argument("--plain", action="store_true", help=help)


def run(given: Namespace) -> int | None:
    from esmon.monitor.live import Monitor

    for package in ("torch", "sklearn"):
        if not find_spec(package):
            raise not_installed(package)
    with signals.unwinding(), ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="esmon-demo-")))
        errors = stack.enter_context(tempfile.TemporaryFile("w+"))
        jobs = []
        for name, options in JOBS.items():
            command = [sys.executable, "-m", "esmon", "train", str(scratch / name), *options.split()]
            job = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
            )
            jobs.append(stack.enter_context(job))
            stack.callback(job.kill)
        monitor = Monitor([scratch], RULE, armed=True)
        if display.is_plain(given.plain):
            threading.Thread(target=_close_after, args=(jobs, monitor), daemon=True).start()
        status = display.show(monitor, "demo", given.plain)
        if any((job.poll() or 0) > 0 for job in jobs):
            errors.seek(0)
            raise EsmonError(f"a demo job failed: {errors.read().strip().rpartition(chr(10))[2]}")
    return status


def _close_after(jobs: list[subprocess.Popen[bytes]], monitor: Monitor) -> None:
    for job in jobs:
        job.wait()
    time.sleep(_LAST_LOOK_SECONDS)
    monitor.close()
