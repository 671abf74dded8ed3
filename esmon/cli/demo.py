import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.cli.options import Flag
from esmon.cli.watch import is_plain, show, unwinding_on
from esmon.errors import EsmonError
from esmon.settings import Rule

if TYPE_CHECKING:
    from esmon.monitor.live import Monitor

JOBS = {
    "lr0.005": "--lr 0.005 --epochs 80",
    "lr0.02": "--lr 0.02",
    "lr0.05": "--lr 0.05",
    "lr30": "--lr 30",
}
RULE = Rule(patience=5)
_LAST_LOOK_SECONDS = 2


def demo(*, plain: Flag = False) -> int | None:
    """Train a few real models under the armed dashboard, in a scratch folder.

    Parameters
    ----------
    plain
        Print one line an event, and end when the jobs have.
    """
    from esmon.monitor.live import Monitor

    if not (find_spec("torch") and find_spec("sklearn")):
        raise EsmonError(
            "the demo needs torch and scikit-learn: run pip install '.[train]' in a clone of esmon"
        )
    with unwinding_on(signal.SIGTERM, signal.SIGHUP), ExitStack() as stack:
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
        if is_plain(plain):
            threading.Thread(target=_close_after, args=(jobs, monitor), daemon=True).start()
        status = show(monitor, "demo", plain)
        if any((job.poll() or 0) > 0 for job in jobs):
            errors.seek(0)
            raise EsmonError(f"a demo job failed: {errors.read().strip().rpartition(chr(10))[2]}")
    return status


def _close_after(jobs: "list[subprocess.Popen[bytes]]", monitor: "Monitor") -> None:
    for job in jobs:
        job.wait()
    time.sleep(_LAST_LOOK_SECONDS)
    monitor.close()
