"""File notifications. They only hasten a look: they miss other hosts' writes, and may be refused outright."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

MOST_PATHS = 64  # each takes a thread
WATCH_SHARE = 0.25  # of the user's inotify watches, which editors and other monitors need too
_WATCH_LIMITS = ("/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches")

# Not opening or closing, which our own reads would set off.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]

# Its warnings are of notifications that were lost, which polling makes up for.
logging.getLogger("watchdog").addHandler(logging.NullHandler())


class Hints(events.FileSystemEventHandler):
    """Each folder takes a watch. Trees that need more than our share, now or later, get none."""

    def __init__(self, paths: Sequence[Path], wake: threading.Event) -> None:
        self._wake = wake
        self._changed: set[str] = set()
        self._lock = threading.Lock()
        self._most_folders = _most_watches()
        self._folders: set[str] = set()
        self._observer = Observer()
        self._observer.start()
        # Watching a tree means walking it, which must not hold up the first look.
        threading.Thread(target=self._watch, args=(paths,), daemon=True).start()

    def take(self) -> set[str]:
        """The paths that have changed since the last call."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return {os.fspath(Path(path)) for path in changed if path}

    def close(self) -> None:
        threading.Thread(target=self._observer.stop, daemon=True).start()  # it waits for a walk to end

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with self._lock:
            self._changed.update((os.fsdecode(event.src_path), os.fsdecode(event.dest_path)))
        self._wake.set()

    def on_created(self, event: events.FileSystemEvent) -> None:
        if event.is_directory:
            self._folders.add(os.fsdecode(event.src_path))
            if self._is_over_share:
                self._observer.stop()

    def on_deleted(self, event: events.FileSystemEvent) -> None:
        self._folders.discard(os.fsdecode(event.src_path))

    def on_moved(self, event: events.FileSystemEvent) -> None:
        if event.is_directory:
            self.on_deleted(event)
            self._folders.add(os.fsdecode(event.dest_path))

    @property
    def _is_over_share(self) -> bool:
        return self._most_folders is not None and len(self._folders) > self._most_folders

    def _watch(self, paths: Sequence[Path]) -> None:
        trees = {os.fspath(path) for path in paths if path.is_dir()}
        parents = {os.fspath(path.parent) for path in paths if os.fspath(path) not in trees}
        if len(trees | parents) > MOST_PATHS:
            return
        if self._most_folders is not None:
            folders = chain(parents, (folder for tree in trees for folder, _, _ in os.walk(tree)))
            self._folders.update(islice(folders, self._most_folders + 1))
        for folder in () if self._is_over_share else trees | parents:
            with suppress(OSError):  # other programs have used up the watches, or the instances
                self._observer.schedule(self, folder, recursive=folder in trees, event_filter=_CHANGES)


def _most_watches() -> int | None:
    """None where the system sets no limit."""
    limits = []
    for file in _WATCH_LIMITS:  # the machine's, and a container's own
        with suppress(OSError):
            limits.append(int(Path(file).read_text()))
    return int(min(limits) * WATCH_SHARE) if limits else None
