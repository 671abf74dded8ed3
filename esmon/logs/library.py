"""All the runs under the paths that the user gave, kept up to date."""

import os
import time
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path

from esmon.logs import naming
from esmon.logs.assembly import Memory, assemble
from esmon.logs.discovery import Progress, Sources, no_readable_log
from esmon.logs.follow import LogFile
from esmon.logs.layout import Layout
from esmon.logs.ledger import Contents
from esmon.series import Problem, Run

_TELL_SECONDS = 0.3  # between two reports of progress
_PAUSE_A_FILE = 0.0004  # seconds


class Library:
    def __init__(self, paths: Sequence[Path], *, once: bool = False) -> None:
        """`once`: the logs are read as they stand, and not followed."""
        self.runs: dict[str, Run] = {}  # by name, in order
        self._once = once
        self._sources = Sources(paths)
        self._files: dict[str, LogFile] = {}
        self._unread: deque[LogFile] = deque()
        self._contents: dict[Path, Contents] = {}
        self._faulty: dict[Path, list[str]] = {}
        self._troubled: set[str] = set()  # the runs that have problems of their own
        self._layouts: dict[str, Layout] = {}
        self._memories: dict[str, Memory] = {}
        self._runs_of: dict[Path, list[str]] = {}

    @classmethod
    def read(cls, paths: Sequence[Path], tell: Progress | None = None) -> Library:
        """Every run as it stands, in this process. Raises EsmonError unless there is at least one."""
        library = cls(paths, once=True)
        library.refresh(seconds=_TELL_SECONDS if tell else None)
        while tell and (loading := library.loading):
            tell(*loading)
            library.refresh((), _TELL_SECONDS)
        if not library.runs:
            raise no_readable_log(paths, library.problems or library.passed_over)
        return library

    @property
    def loading(self) -> tuple[int, int] | None:
        """How many files have been read, and of how many, while some have not."""
        return (len(self._files) - len(self._unread), len(self._files)) if self._unread else None

    @property
    def problems(self) -> list[Problem]:
        faults = [Problem(path, message) for path, found in sorted(self._faulty.items()) for message in found]
        faults += [problem for name in sorted(self._troubled) for problem in self.runs[name].problems]
        return self._sources.problems + faults

    @property
    def passed_over(self) -> list[Problem]:
        """The text files that are not logs, and why."""
        return [Problem(file.path, why) for file in self._files.values() if (why := file.passed_over)]

    def refresh(self, only: Collection[str] | None = None, seconds: float | None = None) -> set[str]:
        """Read what is new, and return the names of the runs that changed.

        `only` names the paths that may have changed. After `seconds`, unread files wait for the next call.
        """
        regroup = self._discover(only)
        due = self._files.values() if only is None else [self._files[p] for p in only if p in self._files]
        changed = [file for file in due if file.path in self._contents and file.refresh()]
        # Each pause regroups all the files so far, so pauses get rarer.
        deadline = (
            None if seconds is None else time.monotonic() + max(seconds, len(self._contents) * _PAUSE_A_FILE)
        )
        while self._unread and (deadline is None or not changed or time.monotonic() < deadline):
            changed += LogFile.read_next(self._unread)

        for file in changed:
            regroup |= _shape(self._contents.get(file.path)) != _shape(file.contents)
            self._contents[file.path] = file.contents
            self._faulty.pop(file.path, None)
            if file.problems:
                self._faulty[file.path] = file.problems
        stale = self._regroup() if regroup else set()
        stale.update(name for file in changed for name in self._runs_of.get(file.path, ()))
        if regroup:
            self._memories = {
                name: Memory() if name in stale else self._memories[name] for name in self._layouts
            }
        built = {
            name: assemble(name, self._layouts[name], self._contents, self._memories[name]) for name in stale
        }
        if regroup:
            self.runs = {name: built.get(name) or self.runs[name] for name in self._layouts}
        else:
            self.runs.update(built)
        self._troubled = {n for n in self._troubled | stale if n in self.runs and self.runs[n].problems}
        return stale

    def _discover(self, only: Collection[str] | None) -> bool:
        sources, folders = self._sources, None
        if only is not None:
            folders = {os.path.dirname(path) or "." for path in only if path not in self._files}
        if not sources.scan(folders) and self._files:
            return False
        found = {os.fspath(path): path for tree in sources.trees for path in tree.files}
        named = {os.fspath(path): path for path in sources.named}
        for gone in self._files.keys() - found.keys() - named.keys():
            path = self._files.pop(gone).path
            self._contents.pop(path, None)
            self._faulty.pop(path, None)
        for name, path in (found | named).items():
            if name not in self._files:
                self._files[name] = LogFile(path, named=name in named, once=self._once)
        self._unread = deque(file for file in self._files.values() if file.path not in self._contents)
        return True

    def _regroup(self) -> set[str]:
        """Return the names of the runs whose files are not what they were."""

        def read(paths: list[Path]) -> dict[Path, Contents]:
            return {path: contents for path in paths if (contents := self._contents.get(path))}

        sources = self._sources
        named = list(naming.of_files(read(sources.named)))
        for tree in sources.trees:
            named += naming.under(tree.root, read(tree.files), sources.carded, sources.alone)
        layouts = naming.unique(named)
        stale = {name for name, layout in layouts.items() if self._layouts.get(name) != layout}
        self._layouts, self._runs_of = layouts, {}
        for name, layout in layouts.items():
            for member in layout.events + layout.tables:
                self._runs_of.setdefault(member.path, []).append(name)
        return stale


def _shape(contents: Contents | None) -> tuple[object, ...] | None:
    """What grouping looks at: a file's names, and its first few points."""
    if contents is None:
        return None
    return contents.ledger, len(contents.counts), min(2, max(contents.counts.values(), default=0))
