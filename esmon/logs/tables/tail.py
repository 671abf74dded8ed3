"""Whether a table's last line, which has no line end, was written to its end."""

import re

from esmon.logs.tables import cells

_SHORTEST_TRUSTED = 7  # characters; a cut after these changes a value by very little
_SLACK = 3  # characters by which a number printed in full may fall short of those above it


def is_whole_cell(last: str, above: list[str], mark: cells.DecimalMark | None) -> bool:
    """`above`: the numbers in the same column of the rows before."""
    if not last or not above or not last[-1].isdigit():
        return not last.endswith((".", "-", "+"))
    if "e" in above[-1].casefold() and not re.search(r"e[-+]?\d\d$|^0", last, re.I):
        return "e" in last.casefold() and len(last) >= len(above[-1])
    lengths = sorted(map(len, above))
    slack = _SLACK if lengths[0] < lengths[-1] or lengths[0] > 15 else 0
    usual = lengths[(len(lengths) - 1) // 2]
    long_enough = min(usual, max(_SHORTEST_TRUSTED, lengths[0] - slack))
    if re.search(r"e[-+]?\d\d$", last, re.I) or len(last) >= long_enough:
        return True
    # Short, as a round number would be too. Take it only if it cannot pass for a new best.
    try:
        value, *values = (cells.number(text, mark) or 0.0 for text in (last, *above))
    except ValueError:
        return False
    return len(last) >= lengths[0] and min(values) <= value <= max(values)
