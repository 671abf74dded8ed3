"""Styles and glyphs.

Colours come from the terminal's own palette, on its own background, so they suit dark and light
terminals alike. Colour never carries a meaning alone: a glyph or a word goes with it.
"""

from rich.segment import Segment
from rich.style import Style

from esmon.monitor.snapshot import State

PLAIN = Style()
BOLD = Style(bold=True)
DIM = Style(dim=True)
SELECTED = Style(bold=True, reverse=True)
GOOD = Style(color="green")
WARNING = Style(color="yellow")
BAD = Style(color="red")
ACCENT = Style(color="cyan")
SECOND = Style(color="magenta")

STATES = {
    State.STOP_NOW: ("■", BAD + BOLD),
    State.REQUESTED: ("▷", SECOND + BOLD),
    State.SEEN: ("▶", SECOND + BOLD),
    State.FAILED: ("✗", BAD),
    State.HELD: ("◐", WARNING + BOLD),
    State.WAITING: ("◔", WARNING),
    State.IMPROVING: ("●", GOOD),
    State.UNJUDGED: ("○", PLAIN),
    State.INTERRUPTED: ("◌", WARNING),
    State.RESTORED: ("✓", GOOD + BOLD),
    State.STOPPED: ("□", PLAIN),
    State.FINISHED: ("✓", PLAIN),
    State.QUIET: ("·", DIM),
}


def badge(state: State) -> Segment:
    glyph, style = STATES[state]
    return Segment(f"{glyph} {state}", style)
