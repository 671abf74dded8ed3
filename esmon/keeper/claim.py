"""Whether a job may start in a folder. Before training there is nothing to lose, so doubt is an error."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card
from esmon.errors import EsmonError

BEATS_AWAITED = 2.5
LONGEST_WAIT_SECONDS = 30


def refuse_if_alive(logdir: str | os.PathLike[str]) -> None:
    """Raise EsmonError if another job's heart beats in `logdir`. Call it before removing anything there.

    It returns at once unless a card has no receipt and its process may exist; then it waits for a beat.
    """
    mailbox = Mailbox(Path(logdir))
    mail = mailbox.read()
    if not (card := mail.card) or mail.receipt or _is_gone(card):
        return
    deadline = time.monotonic() + min(BEATS_AWAITED * (card.heartbeat_seconds or 0), LONGEST_WAIT_SECONDS)
    while time.monotonic() < deadline:
        time.sleep(0.05)
        mail = mailbox.read()
        if mail.receipt or not mail.card:
            return
        if (mail.card.started, mail.card.heartbeat) != (card.started, card.heartbeat):
            raise EsmonError(
                f"another job is running in {logdir} (pid {mail.card.pid} on {mail.card.host!r}): "
                "stop it, or choose another folder"
            )


@contextmanager
def writing_to(logdir: str | os.PathLike[str]) -> Iterator[None]:
    """Turns an OSError into a one-line error about the folder."""
    try:
        yield
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise EsmonError(f"cannot write to {logdir}: {cause}") from None


def _is_gone(card: Card) -> bool:
    if card.host != os.uname().nodename or not card.pid:
        return False
    try:
        os.getpgid(card.pid)
    except (OSError, OverflowError) as error:
        return not isinstance(error, PermissionError)
    return False
