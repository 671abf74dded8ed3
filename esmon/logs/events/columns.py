"""Points as columns in the file's order, cut by name only on request."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from esmon.logs.events.decoding import Source
from esmon.logs.points import Column
from esmon.series import Floats, Ints

_SCANS = 16  # after so many names were asked for, sorting once beats scanning for each


class Sources(list[Source]):
    """Numbers each source by its place in the list."""

    def __init__(self) -> None:
        self._numbers: dict[Source, int] = {}

    def number(self, source: Source) -> int:
        number = self._numbers.setdefault(source, len(self))
        if number == len(self):
            self.append(source)
        return number


class Rows(NamedTuple):
    """Points in the order of their records."""

    offsets: Ints  # of the records
    sources: Ints
    steps: Ints
    times: Floats
    values: Floats

    def take(self, indices: Ints) -> "Rows":
        return Rows._make(column[indices] for column in self)


def merged(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    rows = Rows._make(map(np.concatenate, zip(*parts, strict=True)))
    return rows.take(rows.offsets.argsort(kind="stable"))


class EventPoints:
    """A batch's points, in about 17 bytes each. A position is a point's index in its file."""

    def __init__(self, rows: Rows, sources: Sources, first_position: int) -> None:
        numbers = _in_order_of_appearance(rows.sources)
        present = [sources[number] for number in numbers.tolist()]
        codes: dict[str, int] = {}
        recoded = np.zeros(numbers.max(initial=0) + 1, np.min_scalar_type(len(numbers)))
        recoded[numbers] = [codes.setdefault(source.name, len(codes)) for source in present]
        self._codes = codes
        self._names = recoded[rows.sources]
        self.counts = dict(zip(codes, np.bincount(self._names).tolist(), strict=True))
        self._doubles = {source.name for source in present if source.double}
        self._values = rows.values if self._doubles else rows.values.astype(np.float32, copy=False)
        narrow = rows.steps.astype(np.int32)
        self._steps = narrow if (narrow == rows.steps).all() else rows.steps
        self._times = rows.times
        self._first_position = first_position
        self._requests = 0

    def column(self, name: str) -> Column:
        indices = self._indices(self._codes[name])
        values = self._values[indices]
        return Column(
            self._steps[indices].astype(np.int64, copy=False),
            values if name in self._doubles else values.astype(np.float32, copy=False),
            self._times[indices],
            indices + self._first_position,
        )

    def _indices(self, code: int) -> Ints:
        self._requests += 1
        if self._requests <= _SCANS:
            return np.flatnonzero(self._names == code)
        order, bounds = self._by_name
        return order[bounds[code] : bounds[code + 1]].astype(np.int64)

    @cached_property
    def _by_name(self) -> tuple[Ints, Ints]:
        order = self._names.argsort(kind="stable").astype(np.min_scalar_type(len(self._names)))
        return order, np.cumsum([0, *self.counts.values()])


def _in_order_of_appearance(numbers: Ints) -> Ints:
    firsts = np.full(numbers.max(initial=0) + 1, len(numbers))
    np.minimum.at(firsts, numbers, np.arange(len(numbers)))
    return numbers.take(np.sort(firsts[firsts < len(numbers)]))
