"""Keys. One list says what each does, and the hints and the help are drawn from it.

They are handled one at a time, in the order typed, and not by Textual's bindings, which follow the focus
with a delay. A slow link delivers keys in bursts, and the "sy" of a filter must never confirm a stop.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from rich.segment import Segment
from rich.style import Style

from esmon.report.text import printable
from esmon.tui.line import Line, join
from esmon.tui.look import ACCENT, BOLD, DIM, PLAIN, SELECTED

SIGNS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "esc",
    "pageup": "pgup",
    "pagedown": "pgdn",
    "shift+left": "shift+←",
    "shift+right": "shift+→",
}
QUIT = "ctrl+c ctrl+q"
MOST_TYPED = 500


@dataclass(frozen=True)
class Key:
    names: str  # characters, or Textual's names for other keys, with spaces between
    action: Callable[[], object]
    help: str = ""  # keys with the same words share a line of the help
    hint: str = ""  # a word or two, for a key that is always in sight


def find(keys: Iterable[Key], name: str) -> Key | None:
    return next((key for key in keys if name in key.names.split()), None)


@cache
def pressing(name: str, style: Style) -> Style:
    """Text in this style presses that key when it is clicked."""
    return style + Style(meta={"key": name})


def hints(keys: Iterable[Key]) -> list[Line]:
    """Keys with the same hint share an entry. A key that an earlier one hides has none."""
    keys = list(keys)
    grouped: dict[str, list[Key]] = {}
    for key in keys:
        if key.hint and find(keys, key.names.split()[0]) is key:
            grouped.setdefault(key.hint, []).append(key)
    entries = []
    for hint, group in grouped.items():
        names = [key.names.split()[0] for key in group]
        signs = [Segment(SIGNS.get(name, name), pressing(name, ACCENT + BOLD)) for name in names]
        entries.append([*signs, Segment(f" {hint}", pressing(names[-1], DIM))])
    return entries


def hint_line(keys: Iterable[Key]) -> Line:
    return join(hints(keys), "  ")


class Field:
    """A line of text that the user types."""

    def __init__(self, text: str = "") -> None:
        self.text = text

    def edit(self, name: str) -> bool:
        """Whether the key was for the field."""
        if name == "backspace":
            self.text = self.text[:-1]
        elif name in ("ctrl+u", "ctrl+w"):
            self.text = "" if name == "ctrl+u" else self.text.rstrip().rpartition(" ")[0]
        elif len(name) == 1 or name == "space":
            self.text = (self.text + (" " if name == "space" else name))[:MOST_TYPED]
        else:
            return False
        return True

    @property
    def line(self) -> Line:
        return [Segment(printable(self.text), PLAIN), Segment(" ", SELECTED)]
