"""A line of styled text. Segments are never parsed, so markup in a name stays text."""

import re
from functools import lru_cache
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from esmon.report.text import printable
from esmon.tui.look import BOLD, DIM, FAINT, PLAIN

type Line = list[Segment]
_cells = lru_cache(maxsize=1 << 13)(cell_len)  # each key measures the same words many times


def length(line: Line) -> int:
    return sum([_cells(segment[0]) for segment in line])


def gap(width: int) -> Segment:
    return Segment(" " * width, PLAIN)


def fit(line: Line, width: int) -> Line:
    """Padded to `width`, or cut to it with an ellipsis."""
    if (spare := width - length(line)) >= 0:
        return [*line, gap(spare)] if spare else line
    return [*Segment.adjust_line_length(line, width - 1, PLAIN), Segment("…", DIM)] if width > 0 else []


def compact(line: Line) -> Line:
    """In fewer segments, each of which costs time and escape codes: blanks join what comes before them."""
    merged: Line = []
    for segment in line:
        words, style, _ = segment
        if merged and (
            style is (last := merged[-1]).style or (words.isspace() and _is_inkless(style, last.style))
        ):
            merged[-1] = Segment(last.text + words, last.style)
        elif words:
            merged.append(segment)
    return merged


@lru_cache(maxsize=1024)
def _is_inkless(*styles: Style | None) -> bool:
    """Whether a blank in these styles neither shows nor can be clicked."""
    return not any(style and (style.reverse or style.meta) for style in styles)


def spread(left: Line, right: Line, width: int) -> Line:
    """Both ends of a line. Where they would meet, the left gives way."""
    return [*fit(left, width - length(right)), *right]


def join(parts: list[Line], separator: str) -> Line:
    return [segment for part in parts for segment in (Segment(separator, DIM), *part)][1:]


def shorten(name: str, width: int) -> str:
    """Without its middle: names in a sweep tend to differ at one end or the other."""
    name = printable(name)
    if cell_len(name) <= width:
        return name
    head = max(width - 1, 0) // 3
    tail = max(width - 1 - head, 0)
    return f"{set_cell_size(name, head)}…{set_cell_size(name[::-1], tail)[::-1]}"


def flow(entries: list[Line], width: int) -> list[Line]:
    """Entries side by side, on as many lines as they need."""
    lines: list[Line] = []
    for entry in entries:
        if lines and length(longer := [*lines[-1], gap(3), *entry]) <= width:
            lines[-1] = longer
        else:
            lines.append(entry)
    return lines


def wrap(line: Line, width: int, indent: int = 0) -> list[Line]:
    """Broken between words, and within one that is longer than a line."""
    width = max(width, indent + 2)
    lines: list[Line] = [[]]
    room = width
    for words, style, _ in line:
        for word in re.findall(r"\S+ *|\s+", words):
            for piece in chop_cells(word, width - indent):
                if cell_len(piece.rstrip()) > room:
                    lines.append([gap(indent)])
                    room = width - indent
                lines[-1].append(Segment(piece if cell_len(piece) <= room else piece.rstrip(), style))
                room -= cell_len(piece)
    return [list(Segment.simplify(each)) for each in lines]


def beside(left: list[Line], width: int, right: list[Line]) -> list[Line]:
    """Two blocks of lines side by side. The left one is `width` wide."""
    return [[*fit(a or [], width), *(b or [])] for a, b in zip_longest(left, right)]


def filled(lines: list[Line], height: int) -> list[Line]:
    """Exactly `height` lines."""
    return [*lines, *[[]] * (height - len(lines))][: max(height, 0)]


def tabulate(rows: list[list[Line]], most: int = 32) -> list[Line]:
    """Cells in columns, each as wide as it needs up to `most`. The last one runs on."""
    widths = [min(max(map(length, column)), most) for column in zip(*rows, strict=True)]
    return [join([*map(fit, row[:-1], widths[:-1], strict=True), row[-1]], "  ") for row in rows]


def heading(title: str, width: int) -> Line:
    return [Segment(f"{title} ", DIM + BOLD), Segment("─" * (width - cell_len(title) - 1), FAINT)]


def text(words: str, style: Style = PLAIN) -> Line:
    """Words from anywhere, a log included."""
    return [Segment(printable(words), style)]


def meter(share: float, width: int, style: Style) -> Line:
    full = round(min(max(share, 0), 1) * width)
    return [Segment("▰" * full, style), Segment("▱" * (width - full), DIM)]
