"""Writes a job's log and checkpoints, in an order that is safe wherever the job is killed."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from esmon.control.files import Content, Folder
from esmon.control.troubles import Troubles
from esmon.logs.writer import EventWriter

REST_SECONDS = 0.2  # between rounds of writing: a tiny model would be saved hundreds of times a second


class Scribe:
    """Checkpoints are written by a thread. Of several that wait under one name, only the newest is.

    The best weights go first, then the lines logged since they were handed in, then any other file. So no
    monitor acts on a best that is not on disk, and no resumable checkpoint is ahead of the best or the log.
    What the disk refuses is kept, and tried again with the next checkpoint.
    """

    def __init__(self, logdir: Path, best_name: str, first_step: int) -> None:
        self._log, self._best_name = EventWriter(logdir, first_step), best_name
        self._folder, self._troubles = Folder(logdir), Troubles(logdir)
        self._waiting: dict[str, Content] = {}
        self._renewed: set[str] = set()  # handed in again since the present round of writing began
        self._lines: deque[tuple[int, int, Mapping[str, float], float]] = deque()  # first: bests before it
        self._bests_given = self._bests_tried = 0
        self._has_logged = False
        self._swept: set[str] = set()
        self._failure: Exception | None = None
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="esmon checkpoints", daemon=True)
        self._thread.start()
        if self._log.restarts:  # at once, so that nobody takes the abandoned points for this job's
            self.log(first_step, {})

    def log(self, step: int, values: Mapping[str, float]) -> None:
        with self._lock:
            self._lines.append((self._bests_given, step, values, time.time()))
            self._has_logged = True
            self._flush()

    def save(self, name: str, content: Content) -> None:
        with self._lock:
            self._waiting[name] = content
            self._renewed.add(name)
            self._bests_given += name == self._best_name
        self.retry()

    def retry(self) -> None:
        self._raise_failure()
        if self._waiting:
            self._wanted.set()

    def wait(self) -> frozenset[str]:
        """Write everything now, and return the names that the disk refused."""
        self._write_waiting()
        self._raise_failure()
        return frozenset(self._waiting)

    def close(self) -> None:
        """What has not been waited for is dropped."""
        self._closed.set()
        self._wanted.set()
        self._thread.join()
        self._log.close()

    def _work(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            if self._closed.is_set():
                return
            try:
                self._write_waiting()
            except Exception as error:  # a state that cannot be serialised: the training thread must hear
                self._failure = error
            self._closed.wait(REST_SECONDS)

    def _write_waiting(self) -> None:
        with self._writing:
            with self._lock:
                files, bests = dict(self._waiting), self._bests_given
                self._renewed.clear()
            if self._best_name in files:
                self._write(self._best_name, files.pop(self._best_name))
            with self._lock:
                self._bests_tried = bests
                self._flush()
            for name, content in files.items():
                self._write(name, content)

    def _write(self, name: str, content: Content) -> None:
        with self._troubles.survived(f"save {name}"):
            if name not in self._swept:
                self._folder.remove_drafts(name)
                self._swept.add(name)
            self._folder.replace(name, content)
            with self._lock:
                if name not in self._renewed:
                    del self._waiting[name]

    def _flush(self) -> None:
        while self._lines and self._lines[0][0] <= self._bests_tried:
            self._log.add(*self._lines.popleft()[1:])
        if self._has_logged:
            with self._troubles.survived("write the log"):
                self._log.flush()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
