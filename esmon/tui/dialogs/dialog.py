"""What all dialogs share, and the box in which the one on top is drawn."""

from functools import partial

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Size

from esmon.tui.desk import Desk
from esmon.tui.keys import Field, Key, hint_line
from esmon.tui.line import Line, filled, fit, length, text, wrap
from esmon.tui.look import ACCENT, BAD, BOLD, DIM
from esmon.tui.panel import Panel, fault

MOST_LISTED = 200  # lines about runs or files, in one dialog
FRAME_COLUMNS, FRAME_ROWS = 4, 2
PAGE = 10


def rest(total: int) -> list[Line]:
    """What a list of `total` things, cut to MOST_LISTED, ends with."""
    return [text(f"and {total - MOST_LISTED:,} more", DIM)] if total > MOST_LISTED else []


class Dialog:
    title = ""
    style: Style = ACCENT
    width = 96  # at most
    room = 0  # lines kept free for a body that may grow
    opener = ""  # the key that opened it closes it too
    field: Field | None = None

    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.top = 0  # the first line of the body that is in view

    def head(self, width: int) -> list[Line]:
        """Lines that stay above the body as it scrolls."""
        return []

    def body(self, width: int) -> list[Line]:
        raise NotImplementedError

    def foot(self, width: int) -> list[Line]:
        return []

    def update(self) -> None:
        """Called after each key and each snapshot."""

    def focus(self) -> int | None:
        """The line of the body that must be in view."""
        return None

    def keys(self) -> list[Key]:
        return [
            Key(f"escape q {self.opener}", self.desk.close, hint="close"),
            Key("down j", partial(self.scroll, 1)),
            Key("up k", partial(self.scroll, -1)),
            Key("pagedown", partial(self.scroll, PAGE)),
            Key("pageup", partial(self.scroll, -PAGE)),
        ]

    def scroll(self, lines: int) -> None:
        self.top = max(self.top + lines, 0)


class Complaint(Dialog):
    """An order that failed. The user may believe that a job is stopping, so this must be dismissed."""

    title, style, opener = "That did not work", BAD, "enter"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.causes: list[str] = []

    def body(self, width: int) -> list[Line]:
        lines = [line for cause in self.causes[:MOST_LISTED] for line in wrap(text(cause), width, indent=2)]
        return lines + rest(len(self.causes))


class DialogBox(Panel):
    """It leaves the top bar in sight, for the auto-stop switch."""

    def __init__(self) -> None:
        super().__init__()
        self._dialog: Dialog | None = None
        self._lines: list[Line] = []
        self._place: tuple[int, ...] = ()
        self._least_rows = 0  # a box does not shrink while it is open, so that it keeps still

    def show(self, dialog: Dialog | None, screen: Size) -> None:
        if dialog is not self._dialog:
            self._dialog, self._least_rows, self.display = dialog, 0, dialog is not None
        if dialog is None:
            return
        width = max(min(dialog.width, screen.width), FRAME_COLUMNS + 4)
        self._lines = self._framed(dialog, width, max(screen.height - 2 - FRAME_ROWS, 1))
        height = len(self._lines)
        place = (screen.width - width) // 2, 1 + max(screen.height - 2 - height, 0) // 3, width, height
        if place != self._place:
            self._place = place
            self.styles.offset, self.styles.width, self.styles.height = place[:2], width, height
        self._paint(self._lines, Size(width, height))  # in time for the repaint that a new layout brings

    def draw(self, width: int, height: int) -> list[Line]:
        return self._lines

    def _framed(self, dialog: Dialog, width: int, most_rows: int) -> list[Line]:
        inner, style = width - FRAME_COLUMNS, dialog.style
        try:
            head, body, foot = dialog.head(inner), dialog.body(inner), dialog.foot(inner)
        except Exception as error:
            head, body, foot = [], wrap(text(fault(error), BAD), inner), []
        fixed = len(head) + len(foot)
        self._least_rows = min(max(self._least_rows, fixed + max(len(body), dialog.room)), most_rows)
        room = max(self._least_rows - fixed, min(len(body), 1))
        if (focus := dialog.focus()) is not None:
            dialog.top = min(max(dialog.top, focus - room + 1), focus)
        dialog.top = max(min(dialog.top, len(body) - room), 0)
        below = len(body) - room - dialog.top
        shown = [*head, *filled(body[dialog.top :], room), *foot][:most_rows]

        def edge(corners: str, label: Line, aside: str = "") -> Line:
            label = [
                Segment(f"{corners[0]}─ ", style),
                *fit(label, min(length(label), width - 6 - len(aside))),
                *text(" "),
            ]
            rule = Segment("─" * (width - length(label) - len(aside) - 1), style)
            return [*label, rule, Segment(aside, BOLD), Segment(corners[1], style)]

        sides = [[Segment("│ ", style), *fit(line, inner), Segment(" │", style)] for line in shown]
        more = f" ↓ {below:,} more " if below > 0 else ""
        return [
            edge("╭╮", text(dialog.title, style + BOLD)),
            *sides,
            edge("╰╯", hint_line(dialog.keys()), more),
        ]
