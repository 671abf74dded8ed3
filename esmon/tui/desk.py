"""What pages and dialogs may ask of the dashboard, and what it asks of them."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from textual.containers import Container

from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.settings import Rule
from esmon.tui.keys import Field, Key
from esmon.tui.line import Line

if TYPE_CHECKING:
    from esmon.tui.dialogs.dialog import Dialog


@dataclass(frozen=True)
class Shell:
    """What the command line lends to the dashboard."""

    parse: Callable[[dict[str, str]], Rule]  # from settings as they are typed; raises EsmonError
    save: Callable[[Rule], Path] | None = None
    command: Callable[[Rule], str] | None = None  # that watches, armed, without a terminal


class Desk(Protocol):
    @property
    def snapshot(self) -> Snapshot: ...

    def open(self, dialog: Dialog) -> None: ...

    def close(self) -> None:
        """Close the dialog on top."""

    def say(self, text: str) -> None:
        """Show a passing remark."""

    def complain(self, text: str) -> None:
        """Show a failure, until the user has dismissed it."""

    def expect[T](self, outcome: Future[T], then: Callable[[T], object] | None = None) -> None:
        """Wait for an order without holding up the screen, and complain if it fails."""

    def press(self, name: str) -> None: ...

    def update(self) -> None:
        """Bring the screen up to date. This follows each key and each snapshot by itself."""

    def copy_to_clipboard(self, text: str) -> None: ...


class Page(Container):
    """Fills the screen between the two bars."""

    field: Field | None = None  # while the user is typing

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk

    def update(self) -> None:
        raise NotImplementedError

    def keys(self) -> list[Key]:
        raise NotImplementedError

    def targets(self) -> list[RunSnapshot]:
        """The runs that a stop, or another order, would be for."""
        raise NotImplementedError

    def prompt(self) -> Line:
        """What the bottom bar shows before its hints."""
        return []
