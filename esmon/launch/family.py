"""Every process that a command started, also those that left its session or lost their parent."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CHECKPOINT = re.compile(
    r"checkpoint|ckpt|\.(pt|pth|safetensors|bin|h5|keras|npz|pkl|msgpack|distcp)(\.|$)", re.IGNORECASE
)
_LOG = re.compile(r"tfevents|\.(csv|tsv|jsonl?|log|txt|out|err|wandb|lock)$")
_GONE = (psutil.Error, ProcessLookupError, PermissionError)


class Family:
    """Known by descent, and by a variable that they inherit. No pid is ever taken from a file."""

    def __init__(self) -> None:
        self.mark = f"ESMON_LAUNCH_{os.urandom(6).hex().upper()}"
        self._known: set[psutil.Process] = set()  # psutil tells a process from a later one with its pid

    def add(self, pid: int) -> None:
        self._known.add(psutil.Process(pid))

    def members(self) -> set[psutil.Process]:
        children: dict[int, list[psutil.Process]] = {}
        found = []
        for pid in psutil.pids():
            with suppress(*_GONE):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    children.setdefault(process.ppid(), []).append(process)
                    if process in self._known or self._is_marked(process):
                        found.append(process)
        for process in found:
            found += children.pop(process.pid, [])
        self._known = set(found)
        return set(found)

    def signal(self, number: int) -> None:
        for process in self.members():
            with suppress(*_GONE):
                process.send_signal(number)

    def written_files(self) -> Iterator[Path]:
        for process in self.members():
            with suppress(*_GONE):
                # Only Linux tells the mode.
                yield from (Path(f.path) for f in process.open_files() if getattr(f, "mode", "w") != "r")

    def open_checkpoint(self) -> Path | None:
        """A file that looks like a checkpoint and is being written."""
        files = (path for path in self.written_files() if not _LOG.search(path.name))
        return next((path for path in files if _CHECKPOINT.search(f"{path.parent.name}/{path.name}")), None)

    def _is_marked(self, process: psutil.Process) -> bool:
        variables = process.environ()
        # A job that the command submitted inherits the mark too, and is Slurm's to end.
        return self.mark in variables and variables.get("SLURM_JOB_ID") == os.environ.get("SLURM_JOB_ID")
