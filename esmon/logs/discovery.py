"""Finds the files that may be logs, and notices when they come and go."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from esmon.errors import EsmonError
from esmon.logs.crowds import worth_opening
from esmon.logs.follow import Signature, is_event_file, signature, signature_in
from esmon.logs.hyperparameters import FILES as SETTINGS
from esmon.series import Problem

DEEPEST = 64
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".log", ".txt", ".dat", ".json", ".jsonl", ".ndjson")
_SKIPPED_FOLDERS = frozenset(("__pycache__", "node_modules", "site-packages", "wandb"))
_CONTROL_FOLDER = ".esmon"
CARD = f"{_CONTROL_FOLDER}/job.json"
type Progress = Callable[[int, int], None]  # files read, and of how many


def no_readable_log(paths: Sequence[Path], causes: list[Problem]) -> EsmonError:
    cause = f"{causes[0].path}: {causes[0].message}" if causes else "no event file or table has any point"
    return EsmonError(f"no readable log in {', '.join(map(str, paths))} ({cause})")


class Sources:
    """The files that may be logs, at or under the paths that the user gave."""

    def __init__(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if not os.path.exists(path):
                raise EsmonError(f"{path}: no such file or folder")
        # A run named twice, or by two spellings, is still one run.
        real = {path.resolve(): path for path in reversed(paths)}
        outermost = [path for full, path in reversed(real.items()) if real.keys().isdisjoint(full.parents)]
        self.trees = [Tree(path) for path in outermost if path.is_dir()]
        self.named = [path for path in outermost if not path.is_dir()]
        self.alone = len(outermost) == 1
        self.carded: set[Path] = set()  # the folders that hold a job's card

    @property
    def problems(self) -> list[Problem]:
        return [problem for tree in self.trees for problem in tree.problems]

    def scan(self, only: Collection[str] | None = None) -> bool:
        """Look at every folder, or `only` at some, and return whether anything came or went."""
        moved = sum(tree.scan(only) for tree in self.trees) > 0
        if moved or only is None or any(folder.endswith(_CONTROL_FOLDER) for folder in only):
            controlled = (folder for tree in self.trees for folder in tree.controlled)
            carded = {
                folder for folder in controlled if folder in self.carded or os.path.lexists(folder / CARD)
            }
            moved |= carded != self.carded
            self.carded = carded
        return moved


class _Listing(NamedTuple):
    files: Sequence[Path] = ()
    folders: Sequence[Path] = ()
    links: Sequence[Path] = ()
    has_control: bool = False
    error: str | None = None


class _Folder:
    def __init__(self, path: Path, seen: Signature) -> None:
        self.path, self.listing = path, _list(path)
        self._seen: Signature | None = seen
        self._is_settled = False

    def refresh(self) -> bool:
        """Return whether the listing has changed."""
        now = signature(self.path)
        if now == self._seen and self._is_settled:
            return False
        # Two changes within one tick of the file system's clock leave one signature, so list once more.
        self._seen, self._is_settled = now, now == self._seen
        before, self.listing = self.listing, _list(self.path)
        return self.listing != before


class Tree:
    """The candidate logs under one folder. A scan lists only the folders that have changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[Path] = []
        self.controlled: set[Path] = set()  # folders that have control files
        self.problems: list[Problem] = []
        self._folders: dict[str, _Folder] = {}

    def scan(self, only: Iterable[str] | None = None) -> bool:
        names = self._folders if only is None else self._folders.keys() & only
        changed = [self._folders[name].refresh() for name in names]
        if self._folders and not any(changed):
            return False
        self._walk()
        return True

    def holdings(self) -> Iterator[tuple[Path, Sequence[Path]]]:
        """Each folder that has candidate logs, and those."""
        return ((each.path, each.listing.files) for each in self._folders.values() if each.listing.files)

    def _walk(self) -> None:
        known, self._folders = self._folders, {}
        self.problems = []
        visited: set[tuple[int, int]] = set()
        # Links come last, so that a run keeps its own name and not that of a `latest` beside it.
        paths, links = deque([(self.root, 0)]), deque[tuple[Path, int]]()
        while paths or links:
            path, depth = (paths or links).popleft()
            try:
                status = os.stat(name := str(path))
            except OSError:
                continue
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            if depth > DEEPEST:
                self.problems.append(Problem(path, f"is over {DEEPEST} folders deep, and is not read"))
                continue
            self._folders[name] = known.get(name) or _Folder(path, signature_in(status))
            listing = self._folders[name].listing
            if listing.error:
                self.problems.append(Problem(path, f"cannot be listed: {listing.error}"))
            paths += [(child, depth + 1) for child in listing.folders]
            links += [(child, depth + 1) for child in listing.links]
        self.files = [file for _, files in self.holdings() for file in files]
        self.controlled = {each.path for each in self._folders.values() if each.listing.has_control}


def _list(folder: Path) -> _Listing:
    names: list[str] = []
    folders: list[str] = []
    links: list[str] = []
    has_control = False
    try:
        with os.scandir(str(folder)) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith("."):
                    has_control |= name == _CONTROL_FOLDER
                elif _is_folder(entry):
                    if name not in _SKIPPED_FOLDERS:
                        (links if entry.is_symlink() else folders).append(name)
                elif is_event_file(name) or (name.lower().endswith(TABLE_SUFFIXES) and name not in SETTINGS):
                    names.append(name)
    except FileNotFoundError:
        return _Listing([], [], [])  # lists, so that it equals an empty folder's
    except OSError as error:
        return _Listing(error=error.strerror)

    def paths(names: list[str]) -> list[Path]:
        return [folder / name for name in sorted(names)]

    return _Listing(paths(worth_opening(str(folder), names)), paths(folders), paths(links), has_control)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
