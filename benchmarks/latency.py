"""The time from the log line that fires the rule to the sentinel, with `esmon watch` as its own process.

python benchmarks/latency.py [--runs N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from torch.utils.tensorboard import SummaryWriter

LOSSES = (3.0, 1.0, 2.0, 2.0)  # with patience 2, the last one fires


def event_log(folder):
    writer = SummaryWriter(folder)

    def log(step, loss):
        writer.add_scalar("val/loss", loss, step)
        writer.flush()

    return log


def csv_log(folder):
    folder.mkdir()
    (folder / "log.csv").write_text("step,val_loss\n")

    def log(step, loss):
        with open(folder / "log.csv", "a") as file:
            file.write(f"{step},{loss}\n")

    return log


def one_stop(folder, make_log, monitor):
    log = make_log(folder)
    for step, loss in enumerate(LOSSES[:-1]):
        log(step, loss)
        next(line for line in monitor.stdout if f"{folder.name}: step {step}," in line)
    time.sleep(0.1)
    began = time.perf_counter()
    log(len(LOSSES) - 1, LOSSES[-1])
    while not (folder / "STOP").exists():
        time.sleep(0.0002)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "esmon", scratch, "--plain", "--auto-stop", "--patience", "2"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as monitor:
            try:
                for make_log in (event_log, csv_log):
                    name = make_log.__name__
                    times = [one_stop(Path(scratch, f"{name}{n}"), make_log, monitor) for n in range(runs)]
                    print(f"{name}: median {median(times) * 1e3:.1f} ms, worst {max(times) * 1e3:.1f} ms")
            finally:
                monitor.terminate()


if __name__ == "__main__":
    main()
