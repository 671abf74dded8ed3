"""Slurm, torchrun and Ctrl-C signal every process of a job. Its loaders' workers must spoil no save."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import Pipe, parent_process
from multiprocessing.connection import Connection, wait

from esmon.control.signals import ENDING, is_main_thread

type Start = Callable[[int], None]  # a `worker_init_fn`


def shielded(own_start: Start | None) -> Start:
    """A worker so started heeds no signal that ends a job. It goes when its loader or its trainer does."""
    return partial(_shield, _farewell(os.getpid()), own_start)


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


@cache
def _farewell(pid: int) -> Connection:
    """Turns readable as this process exits, when Python sends its workers SIGTERM and waits for them.

    `pid` only keys the cache: a forked trainer needs a pipe of its own.
    """
    heard, said = Pipe(duplex=False)
    atexit.register(said.send, None)
    return heard


def _shield(farewell: Connection, own_start: Start | None, number: int) -> None:
    from torch.utils.data._utils import worker

    def leave_with(trainer: int) -> None:
        wait([farewell, trainer])
        os._exit(0)

    if trainer := parent_process():
        for ending in ENDING:
            signal.signal(ending, signal.SIG_IGN)
        threading.Thread(target=leave_with, args=[trainer.sentinel], daemon=True).start()
        # Torch's own watches the parent. By default that is Python's fork server, which the signal kills.
        vars(worker)["ManagerWatchdog"] = parent_process
    if own_start:
        own_start(number)
