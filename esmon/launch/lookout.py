"""A monitor on a thread of its own, for a folder that may not exist yet."""

import threading
from collections.abc import Callable
from pathlib import Path

from esmon.errors import EsmonError
from esmon.monitor.live import Monitor
from esmon.monitor.snapshot import Snapshot

_LOOK_SECONDS = 0.05


class Lookout:
    """The folder is left for the job to make: some refuse, or rename, one that is there already."""

    def __init__(self, logdir: Path, make: Callable[[], Monitor], say: Callable[[str], None]) -> None:
        """Reads all that is there before it returns."""
        self.snapshot = Snapshot()
        self._logdir, self._make, self._say = logdir, make, say
        self._monitor = make() if logdir.exists() else None
        self._closed, self._has_failed = threading.Event(), False
        self._thread = threading.Thread(target=self._watch, name="monitor", daemon=True)
        while self._monitor:
            self.snapshot = self._monitor.step()
            if not self.snapshot.loading:
                break

    def start(self) -> None:
        self._thread.start()

    def disarm(self) -> None:
        if self._monitor:
            self._monitor.arm(False)

    def close(self) -> Snapshot:
        """Take a last look, which acts on nothing."""
        self._closed.set()
        while self._thread.is_alive():
            if self._monitor:
                self._monitor.close()
            self._thread.join(_LOOK_SECONDS)
        if self._monitor and not self._has_failed:
            self.disarm()
            self.snapshot = self._monitor.step()
        return self.snapshot

    def _watch(self) -> None:
        try:
            while not self._monitor:
                is_closed = self._closed.wait(_LOOK_SECONDS)
                try:
                    self._monitor = self._make() if self._logdir.exists() else None
                except EsmonError:  # made, and removed again
                    continue
                if is_closed:
                    return
            self._monitor.run(lambda snapshot: setattr(self, "snapshot", snapshot))
        except Exception as error:  # whatever befalls the monitor, the job must go on
            self._has_failed = True
            self._say(f"the monitor failed, and the job goes on unwatched: {type(error).__name__}: {error}")
