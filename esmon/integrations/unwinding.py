"""Keras and the Trainer tell no callback when training raises. This notices that its call has ended."""

import atexit
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

from esmon.errors import EsmonError

LOOK_SECONDS = 0.5


def when_unwound(function: str, is_open: Callable[[], bool], close: Callable[[BaseException], None]) -> None:
    """Call `close` with the likely cause if the calling `function` ends while `is_open`.

    A script usually exits then. A notebook or a search goes on, and its run must not look alive.
    """
    thread, before = threading.get_ident(), _uncaught()
    call = next((frame for frame in _stack(thread) if frame.f_code.co_name == function), None)
    lock = threading.Lock()

    def settle() -> None:
        with lock:
            if is_open():
                error = _uncaught()
                close(error if error and error is not before else EsmonError(f"{function}() raised"))

    def watch() -> None:
        while is_open() and (call is None or call in _stack(thread)):
            time.sleep(LOOK_SECONDS)
        time.sleep(LOOK_SECONDS)  # for the exception to reach the top, where it can be read
        settle()
        atexit.unregister(settle)

    atexit.register(settle)
    threading.Thread(target=watch, name="esmon unwinding", daemon=True).start()


def _stack(thread: int) -> list[FrameType]:
    frames, frame = [], sys._current_frames().get(thread)
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _uncaught() -> BaseException | None:
    return getattr(sys, "last_value", None)
