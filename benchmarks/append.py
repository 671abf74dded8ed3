"""What one more step, and one more evaluation, cost the live monitor on a short run and on a long one."""

import tempfile
import time
from collections import deque
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from workloads import BEGAN, framed, rows, write_csv, write_events

from esmon.monitor.live import Monitor
from esmon.settings import Rule


def appended(path, step, evaluates):
    if path.suffix == ".csv":
        return f"{step},0.5,0.01,{'0.5,0.5' if evaluates else ','}\n".encode()
    event = Event(wall_time=BEGAN + step / 7, step=step)
    for tag in ("train/loss", "train/lr", "val/loss", "val/accuracy")[: 4 if evaluates else 2]:
        event.summary.value.add(tag=tag, simple_value=0.5)
    return framed(event)


def history(points, restarted):
    """A restarted run went back a hundred steps when it was half done."""
    recent = deque(maxlen=100)
    for row in rows(np.random.default_rng(0), points, extras=0):
        yield row
        recent.append(row)
        if restarted and row[0] == points // 4:
            yield from recent


def costs(write, points, restarted):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        write(folder, history(points, restarted))
        [path] = folder.iterdir()
        monitor = Monitor([folder], Rule())
        monitor.step()
        times = {False: [], True: []}
        with open(path, "ab", buffering=0) as file:
            for more in range(1, 301):
                evaluates = more % 10 == 0
                file.write(appended(path, points // 2 + more, evaluates))
                began = time.perf_counter()
                monitor.step([str(path)])
                times[evaluates].append(time.perf_counter() - began)
        return [median(each) * 1e3 for each in times.values()]


if __name__ == "__main__":
    for write, restarted, points in product((write_events, write_csv), (False, True), (5_000, 5_000_000)):
        step, evaluation = costs(write, points, restarted)
        run = f"{write.__name__}, {points:,} points{', restarted' * restarted}"
        print(f"{run}: step {step:.2f} ms, evaluation {evaluation:.2f} ms", flush=True)
