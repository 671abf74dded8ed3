"""Slurm, torchrun and Ctrl-C signal every process of a job. Its loaders' workers must spoil no save."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from esmon.control.signals import FATAL, is_main_thread

Start = Callable[[int], None]  # a `worker_init_fn`


def shielded(own_start: Start | None) -> Start:
    """A worker so started heeds its trainer's signals alone."""
    return partial(_shield, os.getpid(), own_start)


@contextmanager
def deaths_ignored() -> Iterator[None]:
    """When a worker dies, torch raises in the main thread, whatever that is doing."""
    handler = signal.getsignal(signal.SIGCHLD)
    if not callable(handler) or not is_main_thread():
        yield
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, handler)


def _shield(trainer: int, own_start: Start | None, worker: int) -> None:
    def listen() -> None:
        while signal.sigwaitinfo(FATAL).si_pid != trainer:
            pass
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "sigwaitinfo"):  # not on macOS
        signal.pthread_sigmask(signal.SIG_BLOCK, FATAL)
        threading.Thread(target=listen, daemon=True).start()
    if own_start:
        own_start(worker)
