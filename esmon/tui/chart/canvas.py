"""A grid of terminal cells to draw on, in braille dots (two across and four down a cell) and text."""

from itertools import groupby

import numpy as np
from rich.segment import Segment
from rich.style import Style

from esmon.series import Flags, Floats
from esmon.tui.line import Line
from esmon.tui.look import PLAIN

ACROSS, DOWN = 2, 4
BRAILLE = 0x2800
BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class Dots:
    """One curve's dots. Row 0 is at the bottom, and what falls outside is dropped."""

    def __init__(self, width: int, height: int) -> None:
        self.lit: Flags = np.zeros((height, width), dtype=bool)

    def columns(self, x: Floats, low: Floats, high: Floats) -> None:
        rows = np.arange(len(self.lit))[:, None]
        y, which = np.nonzero((low <= rows) & (rows <= high))
        self._light(x[which], y.astype(float))

    def lines(self, x0: Floats, y0: Floats, x1: Floats, y1: Floats, dotted: bool = False) -> None:
        sizes = np.maximum(abs(x1 - x0), abs(y1 - y0)).astype(int) + 1
        which = np.repeat(np.arange(len(sizes)), sizes)
        nth = np.arange(len(which)) - (np.cumsum(sizes) - sizes)[which]
        if dotted:
            which, nth = which[nth % 3 == 0], nth[nth % 3 == 0]
        share = nth / np.maximum(sizes - 1, 1)[which]
        x, y = (np.rint(a[which] + (b - a)[which] * share) for a, b in ((x0, x1), (y0, y1)))
        self._light(x, y)

    def _light(self, x: Floats, y: Floats) -> None:
        height, width = self.lit.shape
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        self.lit[y[inside].astype(int), x[inside].astype(int)] = True


class Canvas:
    """Row 0 is at the top. A cell has one style, so what is drawn later replaces what was there."""

    def __init__(self, width: int, height: int) -> None:
        self._codes = np.full((height, width), ord(" "), dtype=np.uint32)
        self._inks = np.zeros((height, width), dtype=int)
        self._styles = {PLAIN: 0}

    def write(self, x: int, y: int, text: str, style: Style) -> None:
        """`text` holds only characters that are one cell wide."""
        cells = self._codes[y, x : x + len(text)]
        cells[:] = [ord(character) for character in text[: len(cells)]]
        self._inks[y, x : x + len(text)] = self._ink(style)

    def stamp(self, x: int, dots: Dots, style: Style) -> None:
        """Put `dots` with their top left corner at column `x` of the top row."""
        height, width = len(dots.lit) // DOWN, dots.lit.shape[1] // ACROSS
        bits = (dots.lit[::-1].reshape(height, DOWN, width, ACROSS) * BITS[:, None, :]).sum(axis=(1, 3))
        rows, columns = np.nonzero(bits)
        self._codes[rows, columns + x] = BRAILLE + bits[rows, columns]
        self._inks[rows, columns + x] = self._ink(style)

    def lines(self) -> list[Line]:
        styles = list(self._styles)
        lines = []
        for codes, inks in zip(self._codes.tolist(), self._inks.tolist(), strict=True):
            text, line, start = "".join(map(chr, codes)), [], 0
            for ink, cells in groupby(inks):
                end = start + len(list(cells))
                line.append(Segment(text[start:end], styles[ink]))
                start = end
            lines.append(line)
        return lines

    def _ink(self, style: Style) -> int:
        return self._styles.setdefault(style, len(self._styles))
