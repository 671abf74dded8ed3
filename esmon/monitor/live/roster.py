"""The runs under watch, kept in step with the files."""

import os
import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from esmon.control.files import is_absent
from esmon.logs.library import Library
from esmon.monitor.live.watched import Watched
from esmon.series import Run

_LOAD_SECONDS = 0.3  # between snapshots while there is much to read
_MOST_NEWCOMERS = 100  # more at once are a copy of old runs


class Roster:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.library = Library(paths)
        self.watched: dict[str, Watched] = {}  # by name; replaced whenever a run comes or goes
        self.loaded = False  # all that was there at the start has been read
        # The runs most likely to show life soon: the latest to appear, or to be written before we began.
        self.newcomers: deque[Watched] = deque(maxlen=_MOST_NEWCOMERS)
        self._gone: dict[Path, Watched] = {}
        self._exempt_files: set[Path] = set()  # of exempt runs that are gone, and may come back regrouped
        self._by_control_file: dict[str, Watched] = {}

    def refresh(self, only: Collection[str] | None) -> set[Watched]:
        """Read what is new, in all files or `only` in some, and return the runs that it bears on."""
        # Mail first: a job's card appears before its log grows, and its receipt after.
        mailed = self.watched.values() if only is None else {self._by_control_file.get(p) for p in only}
        touched = {watched for watched in mailed if watched and watched.job.check_mail(time.monotonic())}
        library = self.library
        changed = library.refresh(only, None if self.loaded else _LOAD_SECONDS)
        now = time.monotonic()
        if self.watched.keys() != library.runs.keys() or any(
            self.watched[name].job.run.path != library.runs[name].path for name in changed
        ):
            self._enrol(now)
        for name in changed:
            self.watched[name].job.see_log(library.runs[name], now, is_news=self.loaded)
        if not self.loaded and not library.loading:
            self.loaded = True
            recent = [watched for watched in self.watched.values() if watched.job.may_yet_show_life(now)]
            self.newcomers.extend(recent if len(recent) <= _MOST_NEWCOMERS else ())
        return set(filter(self.has, touched)) | {self.watched[name] for name in changed}

    def has(self, watched: Watched) -> bool:
        return self.watched.get(watched.job.run.name) is watched

    def files_of(self, runs: Iterable[Watched]) -> set[str]:
        """Naming the sentinel also has its folder searched for new logs."""
        files: set[str] = set()
        for watched in filter(self.has, runs):
            files.update(map(os.fspath, watched.job.run.files))
            files.add(os.fspath(watched.job.mailbox.stop_path))
        return files

    def _enrol(self, now: float) -> None:
        """A run that is renamed, or gone for a moment as its log is rewritten, keeps what is known of it."""
        runs = self.library.runs
        kept = {n: w for n, w in self.watched.items() if n in runs and runs[n].path == w.job.run.path}
        paths = {run.path for run in runs.values()}
        for name, watched in self.watched.items():
            if name not in kept:
                if watched.exempt:
                    self._exempt_files.update(watched.job.run.files)
                if (path := watched.job.run.path) not in paths:
                    watched.job.see_log(Run(name, path, {}, 0), now)
                self._gone[path] = watched
        self._gone = {path: watched for path, watched in self._gone.items() if not is_absent(path)}
        self.watched = {name: kept.get(name) or self._admit(run, now) for name, run in runs.items()}
        self._by_control_file = {
            os.fspath(path): w for w in self.watched.values() for path in w.job.mailbox.paths
        }
        if self._exempt_files:
            self._pass_on_exemptions()

    def _admit(self, run: Run, now: float) -> Watched:
        watched = self._gone.pop(run.path, None) or Watched(run, now)
        if self.loaded:
            self.newcomers.append(watched)
        return watched

    def _pass_on_exemptions(self) -> None:
        for name, run in self.library.runs.items():
            if not self._exempt_files.isdisjoint(run.files):
                self._exempt_files.difference_update(run.files)
                self.watched[name].exempt = True
