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
FAINT = Style(color="bright_black")  # for rules and borders, never for words
SELECTED = Style(bold=True, reverse=True)
GOOD = Style(color="green")
WARNING = Style(color="yellow")
BAD = Style(color="red")
ACCENT = Style(color="cyan")
SECOND = Style(color="magenta")
THIRD = Style(color="blue")

STATES = {
    "stop now": ("■", BAD + BOLD),
    "diverged": ("✗", BAD + BOLD),
    "requested": ("▷", SECOND + BOLD),
    "seen": ("▶", SECOND + BOLD),
    "failed": ("✗", BAD),
    "dead": ("†", BAD),
    "stalled": ("‖", WARNING + BOLD),
    "held": ("◐", WARNING + BOLD),
    "waiting": ("◔", WARNING),
    "improving": ("●", GOOD),
    "unjudged": ("○", PLAIN),
    "interrupted": ("◌", WARNING),
    "restored": ("✓", GOOD + BOLD),
    "stopped": ("□", PLAIN),
    "finished": ("✓", PLAIN),
    "quiet": ("·", DIM),
}


def badge(state: State) -> Segment:
    glyph, style = STATES[state]
    return Segment(f"{glyph} {state}", style)
