"""A stretch of a table: as it was parsed, and as points."""

from typing import NamedTuple

import numpy as np

from esmon.logs.points import Column
from esmon.series import Floats, Ints


class Cells(NamedTuple):
    """The cells of one column that hold a number."""

    rows: Ints
    values: Floats


class Rows(NamedTuple):
    length: int
    numbers: dict[str, Cells]
    labels: dict[str, list[str]]  # a text for every row


class TablePoints:
    """Each name's cells, and the steps and times of the rows that they share."""

    def __init__(self, cells: dict[str, Cells], steps: Ints, times: Floats | None, first_row: int) -> None:
        self.counts = {name: len(rows) for name, (rows, _) in cells.items()}
        self._cells, self._steps, self._first_row = cells, steps, first_row
        self._times = np.broadcast_to(np.nan, len(steps)) if times is None else times

    def column(self, name: str) -> Column:
        rows, values = self._cells[name]
        at = slice(None) if len(rows) == len(self._steps) else rows
        return Column(self._steps[at], values, self._times[at], rows + self._first_row)

    def followed_by(self, later: TablePoints) -> TablePoints | None:
        shift = len(self._steps)
        if later._first_row != self._first_row + shift:  # rows with no point lay between
            return None
        cells = dict(self._cells)
        for name, (rows, values) in later._cells.items():
            old = cells.get(name, Cells(rows[:0], values[:0]))
            cells[name] = Cells(np.append(old.rows, rows + shift), np.append(old.values, values))
        steps, times = np.append(self._steps, later._steps), np.append(self._times, later._times)
        return TablePoints(cells, steps, times, self._first_row)


NO_POINTS = TablePoints({}, np.zeros(0, np.int64), None, 0)
