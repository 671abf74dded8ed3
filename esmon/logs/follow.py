"""Follows one log file through appends, truncation and replacement."""

import os
import stat
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from esmon.logs.events import EventReader
from esmon.logs.ledger import Contents, Ledger
from esmon.logs.points import Reader, Reread, Start

MOST_PROBLEMS = 12
MOST_SERIES = 100_000
_MOST_OPEN, _BUNDLE_BYTES = 25, 3 << 19  # for the small files that are read together
_FINGERPRINT = 256  # bytes, from each end of what has been read
_AT_REST_SECONDS = 60

type Signature = tuple[int, int, int]
type Opened = tuple[BinaryIO, os.stat_result]


def signature(path: str | Path) -> Signature | None:
    """Changes whenever the file does. None if it is absent."""
    try:
        return signature_in(os.stat(path))
    except OSError:
        return None


def signature_in(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_ctime_ns


def open_at_once(path: str) -> BinaryIO:
    """A FIFO named like a log must not hang the reader."""
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.startswith(".")


class LogFile:
    def __init__(self, path: Path, *, named: bool = False, once: bool = False) -> None:
        """`named`: the user asked for this very file. `once`: nobody will come back for its tail."""
        self.path = path
        self._name = os.fspath(path)
        self._named, self._once = named, once
        self._seen: Signature | None = None
        self._unreadable: str | None = None
        self._reader = self._new_reader()
        self._forget()

    @property
    def problems(self) -> list[str]:
        return [self._unreadable] if self._unreadable else self._problems

    @property
    def passed_over(self) -> str | None:
        return self._reader.passed_over

    def refresh(self, opened: Opened | None = None) -> bool:
        """Read what is new, and return whether the contents or the problems changed."""
        if self._seen and not self._unreadable and signature(self._name) == self._seen:
            return False
        before = self.contents, list(self.problems)
        try:
            file, status = opened or self._open()
            with file:
                self._read(file, status)
            self._unreadable = None
        except OSError as error:
            self._unreadable = f"cannot be read: {error.strerror or error}"
        return before != (self.contents, self.problems)

    @staticmethod
    def read_next(unread: deque[LogFile]) -> list[LogFile]:
        """Take new files from the front, and read them: a large one, or small ones together for less."""
        opened: dict[LogFile, Opened | None] = {}
        bundle, size = [], 0
        while unread and len(opened) < _MOST_OPEN and size < _BUNDLE_BYTES:
            opened[log := unread.popleft()] = None
            with suppress(OSError):  # its refresh will meet the error again, and report it
                file, status = opened[log] = log._open()
                size += status.st_size
                if isinstance(log._reader, EventReader) and 0 < status.st_size < _BUNDLE_BYTES // 2:
                    bundle.append((log._reader, file, status.st_size))
        if len(bundle) > 1:
            with suppress(OSError):
                EventReader.read_ahead(*zip(*bundle, strict=True))
        for log, handle in opened.items():
            log.refresh(handle)
        return list(opened)

    def _open(self) -> Opened:
        file = open_at_once(self._name)
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            file.close()
            raise OSError("it is not a plain file")
        return file, status

    def _new_reader(self) -> Reader:
        if is_event_file(self.path.name):
            return EventReader()
        from esmon.logs.tables.text import TextReader  # only when a text file is met

        return TextReader(self.path, self._named)

    def _forget(self) -> None:
        self._ledger = Ledger()
        self._starts: list[Start] = []
        self._problems: list[str] = []
        self._fingerprint = b""
        self._settings: Mapping[str, object] = {}
        self._by_epoch = self._refused = False
        self.contents = Contents(self.path, {}, self._ledger)

    def _read(self, file: BinaryIO, status: os.stat_result) -> None:
        seen = self._seen
        if seen and (
            not self._reader.can_go_on(has_grown=status.st_size > seen[1])
            or status.st_ino != seen[0]
            or status.st_size < self._reader.offset
            or self._fingerprint_of(file) != self._fingerprint
        ):
            self._reader = self._new_reader()
            self._forget()
        self._seen = signature_in(status)
        # A last line with no line end is taken only from a file that nobody is writing.
        at_rest = self._once or (seen is None and time.time() - status.st_mtime > _AT_REST_SECONDS)
        while True:
            try:
                self._take(file, status, at_rest)
                break
            except Reread:
                self._forget()
        if not self._once:
            self._fingerprint = self._fingerprint_of(file)

    def _take(self, file: BinaryIO, status: os.stat_result, at_rest: bool) -> None:
        if self._refused:
            return
        for batch in self._reader.read(file, status.st_size, at_rest):
            self._ledger.add(batch.points)
            self._starts += batch.starts
            self._problems = [*self._problems, *batch.problems][:MOST_PROBLEMS]
            self._settings = self._settings or batch.settings
            self._by_epoch |= batch.by_epoch
            if len(self._ledger.counts) > MOST_SERIES:
                self._ledger, self._refused = Ledger(), True
                self._problems = [f"has over {MOST_SERIES:,} series, and is not read"]
                break
        counts, starts, old = dict(self._ledger.counts), tuple(self._starts), self.contents
        if (counts, starts) != (old.counts, old.starts):
            self.contents = Contents(
                self.path, counts, self._ledger, starts, status.st_mtime, self._settings, self._by_epoch
            )

    def _fingerprint_of(self, file: BinaryIO) -> bytes:
        """Lightning rewrites its CSV in the same inode when a column appears; the size does not tell."""
        read = self._reader.offset
        size = min(read, _FINGERPRINT)
        return os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, read - size)
