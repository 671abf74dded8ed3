"""Disk errors that must not end a training job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Troubles:
    """Turns an OSError into a warning, once for as long as the same task keeps failing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._failing: set[str] = set()

    @contextmanager
    def survived(self, task: str, errors: tuple[type[Exception], ...] = (OSError,)) -> Iterator[None]:
        try:
            yield
        except errors as error:
            if task not in self._failing:
                import logging  # a tenth of Job's import time, for what seldom happens

                self._failing.add(task)
                cause = getattr(error, "strerror", None) or error
                # Unlike print and warnings.warn, logging cannot raise, even with stderr on the full disk.
                logging.getLogger("esmon").warning("esmon: cannot %s in %s: %s", task, self._folder, cause)
        else:
            self._failing.discard(task)
