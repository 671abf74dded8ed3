"""The dashboard in a real pseudo-terminal: start-up, keys, idle cost, and bytes sent.

python benchmarks/dashboard.py [--sweep FOLDER] [--long FOLDER]

Without the folders it writes its own: 1,000 runs of 4,000 points, and one run of 5 million.
Start-up is also timed for an empty Textual program that imports numpy, the floor for any dashboard like this.
"""

import argparse
import fcntl
import math
import os
import pty
import random
import select
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import eventfiles

COLUMNS, ROWS = 160, 45
ESMON = [sys.executable, "-m", "esmon"]
FLOOR = """
import numpy
from textual.app import App
from textual.widgets import Static
class Floor(App):
    def compose(self):
        yield Static("auto-stop")
Floor().run()
"""
TABLE, SIDE_CHART, DIALOG = "▸".encode(), "┬".encode(), "╰".encode()
SORTS = [("o", "▾".encode()), ("O", "▴".encode())]


class Terminal:
    def __init__(self, command):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        environment = {**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
        self.began = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment)
        os.close(slave)
        self._unmatched = b""

    def read(self, seconds):
        ready = select.select([self._master], [], [], max(seconds, 0))[0]
        return os.read(self._master, 1 << 16) if ready else b""

    def sees(self, wanted):
        """Seconds from the start until `wanted` has been sent."""
        deadline = time.perf_counter() + 60
        while wanted not in self._unmatched:
            if time.perf_counter() > deadline:
                raise TimeoutError(wanted)
            self._unmatched += self.read(1)
        self._unmatched = self._unmatched.partition(wanted)[2]
        return time.perf_counter() - self.began

    def settle(self, seconds):
        """Wait for a silence that long."""
        while self.read(seconds):
            pass
        self._unmatched = b""

    def answer(self, key, wanted):
        """Seconds from a key until what it should draw has been sent."""
        self.settle(0.12)
        pressed = time.perf_counter() - self.began
        os.write(self._master, key.encode())
        return self.sees(wanted) - pressed

    def cost(self, seconds):
        """The share of a core, and the bytes a second."""
        process, sent, end = psutil.Process(self.process.pid), 0, time.perf_counter() + seconds
        before = sum(process.cpu_times()[:2])
        while (left := end - time.perf_counter()) > 0:
            sent += len(self.read(left))
        return (sum(process.cpu_times()[:2]) - before) / seconds, sent / seconds


@contextmanager
def opened(*command):
    terminal = Terminal(list(map(str, command)))
    try:
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()


def events(rng, start, steps, every, extra_tags=0):
    """A run that learns, and then overfits."""
    for step in range(start, start + steps):
        loss = 0.2 + 2 * math.exp(-step / every / 10)
        yield eventfiles.scalar("train/loss", step, loss * rng.gauss(1, 0.05))
        yield from (eventfiles.scalar(f"layer{n}/norm", step, rng.random()) for n in range(extra_tags))
        if step % every == every - 1:
            loss += step / every / 200 + rng.gauss(0, 0.02)
            yield eventfiles.scalars({"val/loss": loss, "val/accuracy": 1 - loss / 3}, step)


def write_sweep(folder):
    kinds = [eventfiles.records(events(random.Random(seed), 0, 800, 16, extra_tags=4)) for seed in range(20)]
    for n in range(1000):
        with open(eventfiles.write(folder / f"trial{n:04}", []), "ab") as file:
            file.write(kinds[n % len(kinds)])
    return folder


def write_long(folder):
    rng = random.Random(0)
    for start in range(0, 250_000, 10_000):
        eventfiles.write(folder / "run", events(rng, start, 10_000, 1250, extra_tags=19))
    return folder


def report(what, measured, goal):
    print(f"{what:<58}{measured:>28}   goal {goal}", flush=True)


def report_keys(what, seconds):
    measured = f"median {median(seconds) * 1e3:.0f}, p95 {quantiles(seconds, n=20)[-1] * 1e3:.0f} ms"
    report(what, measured, "50 ms")


def start_up(sweep, repeats=5):
    floors, frames, rows = [], [], []
    for _ in range(repeats):
        with opened(sys.executable, "-c", FLOOR) as terminal:
            floors.append(terminal.sees(b"auto-stop"))
        with opened(*ESMON, sweep) as terminal:
            frames.append(terminal.sees(b"auto-stop"))
            rows.append(terminal.sees(TABLE))
    return median(floors), median(frames), median(rows)


def on_sweep(sweep):
    with opened(*ESMON, sweep) as terminal:
        terminal.sees(b"reading")
        report("the whole sweep", f"{terminal.sees(b' live'):.1f} s", "none")
        terminal.settle(3)
        share, rate = terminal.cost(30)
        report("idle on the sweep", f"{share:.1%} of a core, {rate:.0f} B/s", "2%, 200 B/s")
        report_keys("sweep: select a run", [terminal.answer(key, TABLE) for key in "j" * 70 + "k" * 30])
        report_keys("sweep: sort", [terminal.answer(*turn) for turn in SORTS * 20])
        turns = [("\r", SIDE_CHART), ("q", TABLE), ("?", DIALOG), ("?", TABLE)] * 10
        report_keys("sweep: open and close a run, and the help", [terminal.answer(*turn) for turn in turns])


def on_long(long):
    with opened(*ESMON, long) as terminal:
        terminal.sees(SIDE_CHART)
        terminal.answer("\r", b"zoom")
        terminal.settle(2)
        moves = [terminal.answer("\x1b[D", "│ step".encode()) for _ in range(60)]
        report_keys("long run: move the cursor", moves)
        terminal.answer("+", b"zoom")
        report_keys(
            "long run: zoom, smooth, log scale, time axis",
            [terminal.answer(key, b"\xe2") for key in "+-mmmmlltt" * 6],
        )


def on_live(folder, runs=20):
    """Each run logs ten training points and an evaluation a second."""
    done, rngs = threading.Event(), [random.Random(n) for n in range(runs)]

    def log(step):
        for n, rng in enumerate(rngs):
            eventfiles.write(folder / f"run{n:02}", events(rng, step, 1, 10))

    def keep_logging():
        step = 1
        while not done.wait(0.1):
            log(step := step + 1)

    log(0)
    thread = threading.Thread(target=keep_logging)
    thread.start()
    try:
        with opened(*ESMON, folder) as terminal:
            terminal.sees(b"20 live")
            terminal.cost(3)
            share, rate = terminal.cost(20)
            report("20 live runs", f"{rate / 1e3:.1f} KB/s, {share:.0%} of a core", "10 KB/s")
    finally:
        done.set()
        thread.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", type=Path)
    parser.add_argument("--long", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sweep = given.sweep or write_sweep(Path(scratch, "sweep"))
        long = given.long or write_long(Path(scratch, "long"))
        # With compiled modules at hand, as an installed esmon has them.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(Path(scratch, "compiled")))
        start_up(sweep, repeats=1)
        print(f"{COLUMNS}x{ROWS}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
        floor, first, rows = start_up(sweep)
        report("first frame", f"{first:.2f} s ({first / floor:.2f}x the floor)", "0.5 s")
        report("first rows of the sweep", f"{rows:.2f} s", "1.5 s")
        on_sweep(sweep)
        on_long(long)
        on_live(Path(scratch, "live"))
        print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
