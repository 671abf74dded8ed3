"""Times each command that reads logs, as a whole process, in turn with a peer that reads the same files.

    python benchmarks/speed.py [WORKLOAD ...] [--seed N] [--scale X] [--repeats N]

The peer for event files is TensorBoard's Rust loader, keeping every scalar and checking checksums. For tables
it is pandas, which reads them and judges nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import tensorboard_data_server
from workloads import WORKLOADS, make

PANDAS = """
import pandas, pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob("*/*"):
    pandas.read_csv(path) if path.suffix == ".csv" else pandas.read_json(path, lines=True)
"""
COMMANDS = {
    "audit": ["audit"],
    "audit --html": ["audit", "--html", os.devnull],
    "calibrate": ["calibrate"],
    "export": ["export"],
}


def timed(command, until=None):
    """Seconds and peak megabytes, to the process's end or to the first line that `until` accepts."""
    began = time.perf_counter()
    output = subprocess.PIPE if until else subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, text=True)
    if until:
        next(filter(until, process.stdout))
        seconds = time.perf_counter() - began
        process.kill()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if not until:
        seconds = time.perf_counter() - began
        assert status == 0, command
    return seconds, usage.ru_maxrss / 1000


def peer(name, folder):
    if name.startswith(("csv", "jsonl")):
        return timed([sys.executable, "-c", PANDAS, folder])
    options = "--host 127.0.0.1 --port 0 --reload once --checksum --samples-per-plugin scalars=all --verbose"
    command = [tensorboard_data_server.server_binary(), "--logdir", folder, *options.split()]
    return timed(command, until=lambda line: "Finished load cycle" in line)


def esmon(*arguments, until=None):
    return timed([sys.executable, "-m", "esmon", *arguments], until)


def row(name, folder, repeats):
    pairs = [(esmon("audit", folder, "--json"), peer(name, folder)) for _ in range(repeats)]
    ours, theirs = (
        [median(figures) for figures in zip(*side, strict=True)] for side in zip(*pairs, strict=True)
    )
    speedup = median(other[0] / own[0] for own, other in pairs)
    last = f"run{len(os.listdir(folder)) - 1}:"
    others = [esmon(*command[:1], folder, *command[1:])[0] for command in COMMANDS.values()]
    others.append(esmon("watch", folder, until=lambda line: last in line)[0])
    cells = [
        f"{ours[0]:.2f} s, {ours[1]:.0f} MB",
        f"{theirs[0]:.2f} s, {theirs[1]:.0f} MB",
        f"{speedup:.1f}×",
    ]
    return [name, *cells, *(f"{seconds:.2f} s" for seconds in others)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    headings = ["Workload", "audit --json", "Peer", "Speed-up", *COMMANDS, "watch, to load"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch), options.seed, options.scale)
            os.sync()  # else the kernel writes the logs out during the first turns
            print("|", " | ".join(row(name, scratch, options.repeats)), "|", flush=True)


if __name__ == "__main__":
    main()
