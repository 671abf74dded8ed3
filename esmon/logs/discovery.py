"""Finds the files that may be logs, and notices when they come and go."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from esmon.errors import EsmonError
from esmon.logs.crowds import worth_opening
from esmon.logs.follow import Signature, is_event_file, signature
from esmon.logs.hyperparameters import FILES as SETTINGS
from esmon.series import Problem

DEEPEST = 64
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".log", ".txt", ".dat", ".json", ".jsonl", ".ndjson")
_SKIPPED_FOLDERS = frozenset(("__pycache__", "node_modules", "site-packages", "wandb"))
_CONTROL_FOLDER = ".esmon"
CARD = f"{_CONTROL_FOLDER}/job.json"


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


@dataclass
class _Listing:
    seen: Signature | None = None
    settled: bool = False
    files: list[Path] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    has_control: bool = False
    error: str | None = None


class Tree:
    """The candidate logs under one folder. A scan lists only the folders that have changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[Path] = []
        self.controlled: set[Path] = set()  # folders that have control files
        self.problems: list[Problem] = []
        self._listings: dict[str, _Listing] = {}

    def scan(self, only: Iterable[str] | None = None) -> bool:
        folders = self._listings if only is None else self._listings.keys() & only
        changed = [self._refresh(folder, self._listings[folder]) for folder in folders]
        if self._listings and not any(changed):
            return False
        self._walk()
        return True

    def _walk(self) -> None:
        known, self._listings = self._listings, {}
        self.problems = []
        visited: set[tuple[int, int]] = set()
        # Links come last, so that a run keeps its own name and not that of a `latest` beside it.
        folders, links = deque([(os.fspath(self.root), 0)]), deque[tuple[str, int]]()
        while folders or links:
            folder, depth = (folders or links).popleft()
            try:
                status = os.stat(folder)
            except OSError:
                continue
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            if depth > DEEPEST:
                self.problems.append(
                    Problem(Path(folder), f"is over {DEEPEST} folders deep, and is not read")
                )
                continue
            listing = self._listings[folder] = known.get(folder) or _Listing()
            if folder not in known:
                self._refresh(folder, listing)
            if listing.error:
                self.problems.append(Problem(Path(folder), f"cannot be listed: {listing.error}"))
            folders.extend((child, depth + 1) for child in listing.folders)
            links.extend((child, depth + 1) for child in listing.links)
        self.files = [file for listing in self._listings.values() for file in listing.files]
        self.controlled = {Path(folder) for folder, listing in self._listings.items() if listing.has_control}

    @staticmethod
    def _refresh(folder: str, listing: _Listing) -> bool:
        now = signature(folder)
        if now == listing.seen and listing.settled:
            return False
        # Two changes within one tick of the file system's clock leave one signature, so list once more.
        fresh = _list(folder)
        fresh.seen, fresh.settled = listing.seen, listing.settled
        changed = fresh != listing
        fresh.seen, fresh.settled = now, now == listing.seen
        vars(listing).update(vars(fresh))
        return changed


def _list(folder: str) -> _Listing:
    listing = _Listing()
    names: list[str] = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith("."):
                    listing.has_control |= name == _CONTROL_FOLDER
                elif _is_folder(entry):
                    if name not in _SKIPPED_FOLDERS:
                        (listing.links if entry.is_symlink() else listing.folders).append(
                            os.fspath(Path(entry.path))
                        )
                elif is_event_file(name) or (name.lower().endswith(TABLE_SUFFIXES) and name not in SETTINGS):
                    names.append(name)
    except FileNotFoundError:
        return _Listing()
    except OSError as error:
        return _Listing(error=error.strerror)
    listing.folders.sort()
    listing.links.sort()
    parent = Path(folder)
    listing.files = [parent / name for name in sorted(worth_opening(folder, names))]
    return listing


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
