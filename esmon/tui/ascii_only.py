"""The screen in ASCII, for terminals and fonts that have nothing else."""

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from esmon.tui.chart.canvas import BITS, BRAILLE

_LIKE = {
    "|": "│┆┊‖",
    "-": "─╌▱░–—",
    "+": "┤┬└╭╮╰╯✓",
    "=": "━",
    "#": "■▰█┃",
    "*": "◆●",
    "o": "○◌◔□",
    "%": "◐",
    ">": "▸▶▷→",
    "<": "←",
    "^": "↑▴",
    "v": "↓▾",
    "x": "✗†×",
    "R": "↺",
    "d": "δ",
    "~": "…",
    ".": "·",
}


def _dots(pattern: int) -> str:
    """By the rows that a braille cell has dots in."""
    rows = [row for row, bits in enumerate(BITS.sum(axis=1)) if pattern & bits]
    if not rows or rows[-1] - rows[0] >= 2:
        return ("|" if len(rows) == 4 else ":") if rows else " "
    return "'\"---._"[rows[0] + rows[-1]]


class _Table(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return chr(code) if code < 128 else "?" * cell_len(chr(code))


_TABLE = _Table({ord(glyph): plain for plain, glyphs in _LIKE.items() for glyph in glyphs})
_TABLE.update({BRAILLE + pattern: _dots(pattern) for pattern in range(256)})
_TABLE.update(zip(map(ord, "▁▂▃▄▅▆▇"), "_.-=+*#", strict=True))


class AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(segment.text.translate(_TABLE), segment.style) for segment in segments]
