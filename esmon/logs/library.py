"""All the runs under the paths that the user gave, kept up to date."""

import os
import re
import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from pathlib import Path

from esmon.errors import EsmonError
from esmon.logs.assembly import assemble
from esmon.logs.discovery import Tree
from esmon.logs.follow import LogFile
from esmon.logs.grouping import Layout, group
from esmon.logs.ledger import Contents
from esmon.series import Problem, Run

CARD = ".esmon/job.json"


class Library:
    def __init__(self, paths: Sequence[Path], *, once: bool = False) -> None:
        """`once`: the logs are read as they stand, and not followed."""
        for path in paths:
            if not os.path.exists(path):
                raise EsmonError(f"{path}: no such file or folder")
        self.runs: dict[str, Run] = {}  # by name, in order
        self._once = once
        self._trees = [Tree(path) for path in _outermost(paths) if path.is_dir()]
        self._named = [path for path in _outermost(paths) if not path.is_dir()]
        self._files: dict[str, LogFile] = {}
        self._unread: deque[LogFile] = deque()
        self._contents: dict[Path, Contents] = {}
        self._faulty: dict[Path, list[str]] = {}
        self._carded: set[Path] = set()
        self._layouts: dict[str, Layout] = {}
        self._runs_of: dict[Path, list[str]] = {}

    @property
    def loading(self) -> tuple[int, int] | None:
        """How many files have been read, and of how many, while some have not."""
        return (len(self._files) - len(self._unread), len(self._files)) if self._unread else None

    @property
    def problems(self) -> list[Problem]:
        faults = [Problem(path, message) for path, found in sorted(self._faulty.items()) for message in found]
        faults += [problem for run in self.runs.values() for problem in run.problems]
        return [*(problem for tree in self._trees for problem in tree.problems), *faults]

    @property
    def passed_over(self) -> list[Problem]:
        """The text files that are not logs, and why."""
        return [Problem(file.path, why) for file in self._files.values() if (why := file.passed_over)]

    def files_of(self, name: str) -> list[str]:
        layout = self._layouts[name]
        return [os.fspath(member.path) for member in layout.events + layout.tables]

    def refresh(self, only: Collection[str] | None = None, seconds: float | None = None) -> set[str]:
        """Read what is new, and return the names of the runs that changed.

        `only` names the paths that may have changed. After `seconds`, unread files wait for the next call.
        """
        regroup = self._discover(only)
        due = self._files.values() if only is None else [self._files[p] for p in only if p in self._files]
        changed = [file for file in due if file.path in self._contents and file.refresh()]
        deadline = None if seconds is None else time.monotonic() + seconds
        while self._unread and (deadline is None or not changed or time.monotonic() < deadline):
            changed.append(self._unread.popleft())
            changed[-1].refresh()

        for file in changed:
            regroup |= _shape(self._contents.get(file.path)) != _shape(file.contents)
            self._contents[file.path] = file.contents
            self._faulty.pop(file.path, None)
            if file.problems:
                self._faulty[file.path] = file.problems
        stale = self._regroup() if regroup else set()
        stale.update(name for file in changed for name in self._runs_of.get(file.path, ()))
        earlier = {} if regroup else self.runs
        built = {
            name: assemble(name, self._layouts[name], self._contents, earlier.get(name)) for name in stale
        }
        if regroup:
            self.runs = {name: built.get(name) or self.runs[name] for name in self._layouts}
        else:
            self.runs.update(built)
        return stale

    def _discover(self, only: Collection[str] | None) -> bool:
        folders = None
        if only is not None:
            folders = {os.path.dirname(path) or "." for path in only if path not in self._files}
        moved = sum(tree.scan(folders) for tree in self._trees) > 0 or not self._files
        if moved:
            found = {os.fspath(path): path for tree in self._trees for path in tree.files}
            found |= {os.fspath(path): path for path in self._named}
            for gone in self._files.keys() - found.keys():
                path = self._files.pop(gone).path
                self._contents.pop(path, None)
                self._faulty.pop(path, None)
            for name, path in found.items():
                if name not in self._files:
                    self._files[name] = LogFile(path, named=path in self._named, once=self._once)
            self._unread = deque(file for file in self._files.values() if file.path not in self._contents)
        uncarded = (folder for tree in self._trees for folder in tree.controlled - self._carded)
        if moved or only is None:
            carded = {f for tree in self._trees for f in tree.controlled & self._carded}
            carded.update(folder for folder in uncarded if os.path.lexists(folder / CARD))
            moved |= carded != self._carded
            self._carded = carded
        return moved

    def _regroup(self) -> set[str]:
        """Return the names of the runs whose files are not what they were."""
        named: list[tuple[str, Layout]] = []
        for tree in self._trees:
            files = {path: self._contents[path] for path in tree.files if path in self._contents}
            base = os.path.basename(os.path.abspath(tree.root))
            for layout in group(tree.root, files, self._carded):
                below = layout.path.parts[len(tree.root.parts) :]
                alone = len(self._trees) + len(self._named) == 1
                named.append(("/".join(below if below and alone else (base, *below)), layout))
        for folder in dict.fromkeys(path.parent for path in self._named):
            files = {p: self._contents[p] for p in self._named if p.parent == folder and p in self._contents}
            for layout in group(folder, files, set()):
                if layout.path == folder and not layout.events and not _is_alone(layout.tables[0].path):
                    layout.path = layout.tables[0].path
                named.append((os.path.basename(os.path.abspath(layout.path)), layout))

        labelled = [(f"{name}/{layout.label}" if layout.label else name, layout) for name, layout in named]
        uses = Counter(name for name, _ in labelled)
        unique = {
            name if uses[name] == 1 else os.path.join(layout.path, layout.label or "").rstrip("/"): layout
            for name, layout in labelled
        }
        stale = {name for name, layout in unique.items() if self._layouts.get(name) != layout}
        self._layouts = {name: unique[name] for name in sorted(unique, key=_natural)}
        self._runs_of = {}
        for name, layout in unique.items():
            for member in layout.events + layout.tables:
                self._runs_of.setdefault(member.path, []).append(name)
        return stale


def _outermost(paths: Sequence[Path]) -> list[Path]:
    """A run named twice, or by two spellings, is still one run."""
    real = {path.resolve(): path for path in reversed(paths)}
    return [path for full, path in reversed(real.items()) if real.keys().isdisjoint(full.parents)]


def _shape(contents: Contents | None) -> tuple[object, ...] | None:
    """What grouping looks at: a file's names, and its first few points."""
    if contents is None:
        return None
    return contents.ledger, len(contents.counts), min(2, next(iter(contents.counts.values()), 0))


def _is_alone(table: Path) -> bool:
    """Whether a table's folder is its run's, so that the sentinel is the same however the run was named."""
    siblings = table.parent.glob(f"*{table.suffix}")
    return os.path.lexists(table.parent / CARD) or all(path == table for path in siblings)


def _natural(name: str) -> list[tuple[str, float]]:
    """run2 before run10, and lr0.02 before lr0.1."""
    return [(text, float(number or -1)) for text, number in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", name, re.A)]
