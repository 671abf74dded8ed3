"""Many live jobs under one armed `esmon watch --plain`: is every due stop made, and no other?

    python benchmarks/soak.py [--minutes 20] [--writers 200]

Half of the jobs improve to the end. Each of the others turns worse at a random moment, and must be stopped on
the evaluation that uses up its patience. All of them log a step a second, and an evaluation every five.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from esmon.logs.writer import EventWriter

PATIENCE, EVERY = 3, 5


class Writer:
    def __init__(self, folder, turn):
        folder.mkdir()
        self.folder, self.turn = folder, turn
        self.log = EventWriter(folder)
        self.points = self.evaluated = 0

    def step(self, step):
        """It logs on after a request, so that the number of live writers never falls."""
        values = {"train/loss": 1 / step, "train/lr": 0.1, "grad_norm": 1.0}
        if step % EVERY == 0:
            values["val/loss"] = 2.0 if self.turn and step > self.turn else 1 / step
            self.evaluated = step
        self.log.add(step, values)
        self.log.flush()
        self.points += len(values)

    def is_stopped_as_due(self):
        sentinel = self.folder / "STOP"
        asked = json.loads(sentinel.read_text())["stop_step"] if sentinel.exists() else None
        return asked == (self.turn and self.turn + PATIENCE * EVERY)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--writers", type=int, default=200)
    options = parser.parse_args()
    steps, rng = round(options.minutes * 60), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        turns = range(2 * EVERY, steps - PATIENCE * EVERY, EVERY)
        writers = [
            Writer(Path(scratch, f"job{n}"), rng.choice(turns) if n % 2 else None)
            for n in range(options.writers)
        ]
        command = [
            sys.executable,
            "-m",
            "esmon",
            scratch,
            "--plain",
            "--auto-stop",
            "--patience",
            str(PATIENCE),
        ]
        monitor = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        try:
            began = time.monotonic()
            for step in range(1, steps + 1):
                for number, writer in enumerate(writers):
                    time.sleep(max(0, began + step + number / len(writers) - time.monotonic()))
                    writer.step(step)
                if step % (steps // 10) == 0:
                    points, memory = sum(writer.points for writer in writers), monitor.memory_info().rss / 1e6
                    print(f"{step / 60:.1f} min: {points:,} points, {memory:.0f} MB", flush=True)
            time.sleep(3)
            busy = sum(monitor.cpu_times()[:2]) / (time.monotonic() - began)
        finally:
            monitor.terminate()
            monitor.wait()
        output.seek(0)
        latest = dict(re.findall(r"(job\d+): step (\d+),", output.read()))
        read = sum(latest.get(writer.folder.name) == str(writer.evaluated) for writer in writers)
        right = sum(writer.is_stopped_as_due() for writer in writers)
    print(f"{read} jobs read to the end, {right} stopped or spared as due; {busy:.0%} of a core")
    return not read == right == len(writers)


if __name__ == "__main__":
    sys.exit(main())
