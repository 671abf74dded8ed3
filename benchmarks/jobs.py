"""What esmon costs a job: importing it, `should_stop`, and an evaluation as the history grows."""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import esmon
from esmon.keeper import Keeper
from esmon.settings import Rule


class NoWeights:
    """Leaves out the copy and the write, which depend on the model."""

    filename = "best"
    copy = restore = write = read = staticmethod(lambda *arguments: None)


def fresh_process_ms(code: str, setup: str = "") -> float:
    timed = f"{setup}\nimport time\nt = time.process_time()\n{code}\nprint(time.process_time() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", timed]) for _ in range(7))
    return 1e3 * statistics.median(map(float, runs))


def evaluations_ms(folder: Path, rule: Rule | None, count: int) -> float:
    """The training thread's mean time over the last 200 evaluations of a noisy loss that keeps falling."""
    losses = np.linspace(2, 1, count) + np.random.default_rng(0).normal(0, 1 / count, count)
    with Keeper(folder, NoWeights(), metric="val/loss", rule=rule) as keeper:
        for step, loss in enumerate(losses.tolist()):
            if step == count - 200:
                began = time.thread_time()
            keeper.log(step, {"train/loss": loss, "train/lr": 0.1})
            keeper.evaluated(step, {"val/loss": loss})
        assert not keeper.is_stopping
        return 1e3 * (time.thread_time() - began) / 200


with tempfile.TemporaryDirectory() as scratch:
    root = Path(scratch)
    opening = f"import esmon; esmon.Job({scratch!r}).close()"
    print(f"import esmon; esmon.Job  {fresh_process_ms('import esmon; esmon.Job'):7.1f} ms")
    print(f"import, open and close   {fresh_process_ms(opening):7.1f} ms")
    print(f"import logging           {fresh_process_ms('import logging'):7.1f} ms, for scale")
    with esmon.Job(root) as job:
        for name, call in (("should_stop()", job.should_stop), ("time.monotonic()", time.monotonic)):
            print(f"{name:24} {timeit.timeit(call, number=10**6, timer=time.process_time):7.2f} µs")
    for name, rule in (("no rule", None), ("patience 20", Rule(patience=20)), ("auto", Rule())):
        short, long = (evaluations_ms(root / f"{name}{count}", rule, count) for count in (300, 3000))
        print(f"evaluation, {name:12} {short:7.2f} ms by the 300th, {long:.2f} ms by the 3,000th")
