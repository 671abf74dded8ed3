"""Picks one of a run's series, by typing part of its name."""

from collections.abc import Callable
from functools import partial

from esmon.tui.desk import Desk
from esmon.tui.dialogs.dialog import MOST_LISTED, PAGE, Dialog, rest
from esmon.tui.keys import Field, Key
from esmon.tui.line import Line, text
from esmon.tui.look import ACCENT, BOLD, DIM, SELECTED


class Picker(Dialog):
    title, width = "Series", 64
    field: Field

    def __init__(
        self, desk: Desk, names: list[str], present: str | None, chosen: Callable[[str], object]
    ) -> None:
        super().__init__(desk)
        self.field, self._typed = Field(), ""
        self._all = self._names = sorted(names, key=lambda name: (name != present, name))
        self._chosen, self._cursor = chosen, 0

    def update(self) -> None:
        if self._typed != self.field.text:
            self._typed, self._cursor = self.field.text, 0
            words = self._typed.lower().split()
            self._names = [name for name in self._all if all(word in name.lower() for word in words)]

    def head(self, width: int) -> list[Line]:
        found = f" {len(self._names):,} of {len(self._all):,}"
        return [[*text("/", ACCENT + BOLD), *self.field.line, *text(found, DIM)]]

    def body(self, width: int) -> list[Line]:
        lines = [
            [*text("▸", ACCENT + BOLD), *text(name, SELECTED)] if at == self._cursor else text(f" {name}")
            for at, name in enumerate(self._names[:MOST_LISTED])
        ]
        return lines + rest(len(self._names))

    def focus(self) -> int:
        return self._cursor

    def keys(self) -> list[Key]:
        return [
            Key("enter", self._choose, hint="chart it"),
            Key("escape", self.desk.close, hint="close"),
            Key("down", partial(self._move, 1)),
            Key("up", partial(self._move, -1)),
            Key("pagedown", partial(self._move, PAGE)),
            Key("pageup", partial(self._move, -PAGE)),
        ]

    def _move(self, rows: int) -> None:
        self._cursor = max(min(self._cursor + rows, len(self._names) - 1, MOST_LISTED - 1), 0)

    def _choose(self) -> None:
        if self._names:
            self.desk.close()
            self._chosen(self._names[self._cursor])
