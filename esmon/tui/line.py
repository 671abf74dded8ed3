"""A line of styled text. Segments are never parsed, so markup in a name stays text."""

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment

from esmon.tui.look import DIM, PLAIN

Line = list[Segment]


def length(line: Line) -> int:
    return Segment.get_line_length(line)


def gap(width: int) -> Segment:
    return Segment(" " * width, PLAIN)


def fit(line: Line, width: int) -> Line:
    """Padded to `width`, or cut to it with an ellipsis."""
    if length(line) > width > 0:
        return [*Segment.adjust_line_length(line, width - 1, PLAIN), Segment("…", DIM)]
    return Segment.adjust_line_length(line, max(width, 0), PLAIN)


def spread(left: Line, right: Line, width: int) -> Line:
    """Both ends of a line. Where they would meet, the left gives way."""
    return [*fit(left, width - length(right)), *right]


def join(parts: list[Line], separator: str) -> Line:
    return [segment for part in parts for segment in (Segment(separator, DIM), *part)][1:]


def shorten(name: str, width: int) -> str:
    """Without its middle: names in a sweep tend to differ at one end or the other."""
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
