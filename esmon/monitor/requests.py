"""Stops that a person asks for, from outside a running monitor."""

from pathlib import Path

from esmon.control.mailbox import Mailbox
from esmon.errors import EsmonError
from esmon.logs.library import Library


def mailbox_of(path: Path) -> Mailbox:
    """The mailbox of the one run at `path`. A folder of many runs is refused, not stopped wholesale."""
    if (mailbox := Mailbox(path)).read().card:
        return mailbox
    library = Library([path], once=True)
    library.refresh()
    paths = list(dict.fromkeys(run.path for run in library.runs.values()))
    if not paths:
        if mailbox.read().request:
            return mailbox
        raise EsmonError(f"{path}: no run here")
    if len(paths) > 1:
        raise EsmonError(f"{path} holds {len(paths)} runs; name the ones to stop, such as {paths[0]}")
    return Mailbox(paths[0])
