"""Points as columns in the file's order, cut by name only on request."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from esmon.logs.events.decoding import SINGLE_FORMATS, Scalar
from esmon.logs.points import Column
from esmon.series import Flags, Floats, Ints, Wholes

# A point's label is the number of its name, shifted past two flags.
DOUBLE = 1  # a float32 might not hold the value
UNCLAIMED = 2  # a tensor that names no plugin
NAME_SHIFT = 2

# Sorting by name once beats scanning for each, after so many requests and from so many points.
_SCANS = 16
_SORTED_FROM = 4096


class Names:
    """Numbers names as they are met. It only grows, so batches may share it."""

    def __init__(self) -> None:
        self.by_number: list[str] = []
        self.numbers: dict[str, int] = {}

    def label(self, scalar: Scalar) -> int:
        number = self.numbers.setdefault(scalar.name, len(self.by_number))
        if number == len(self.by_number):
            self.by_number.append(scalar.name)
        flags = DOUBLE * (scalar.format not in SINGLE_FORMATS) | UNCLAIMED * (scalar.plugin is None)
        return number << NAME_SHIFT | flags


class Rows(NamedTuple):
    """Points in the order of their records."""

    offsets: Ints  # of the records
    labels: Ints
    steps: Wholes
    times: Floats
    values: Floats

    def select(self, which: Ints | Flags) -> Rows:
        return Rows._make(column[which] for column in self)


def merged(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    rows = Rows._make(map(np.concatenate, zip(*parts, strict=True)))
    return rows.select(rows.offsets.argsort(kind="stable"))


class EventPoints:
    """A batch's points, in about 18 bytes each. A position is a point's index in its file."""

    def __init__(self, rows: Rows, names: Names, first_position: int) -> None:
        numbers = rows.labels >> NAME_SHIFT
        self.counts = _counts(numbers, names)
        self._names = names
        self._numbers = numbers.astype(np.min_scalar_type(len(names.by_number)))
        doubles = numbers[(rows.labels & DOUBLE) > 0] if rows.values.dtype == np.float64 else numbers[:0]
        self._doubles = frozenset(np.bincount(doubles).nonzero()[0].tolist())
        self._values = rows.values if self._doubles else rows.values.astype(np.float32, copy=False)
        narrow = rows.steps.astype(np.int32)
        self._steps: Wholes = narrow if (narrow == rows.steps).all() else rows.steps
        self._times = rows.times
        self._first_position = first_position
        self._requests = 0

    @np.errstate(invalid="ignore")  # narrowing a signalling NaN would warn
    def column(self, name: str) -> Column:
        number = self._names.numbers[name]
        indices = self._indices(number)
        values = self._values[indices]
        is_early = self._first_position + len(self._numbers) < 2**31
        return Column(
            self._steps[indices].astype(np.int64, copy=False),
            values if number in self._doubles else values.astype(np.float32, copy=False),
            self._times[indices],
            np.add(indices, self._first_position, dtype=np.int32 if is_early else np.int64, casting="unsafe"),
        )

    def followed_by(self, later: Self) -> Self | None:
        if later._names is not self._names:
            return None
        both = copy(self)
        vars(both).pop("_by_name", None)
        both.counts = self.counts | {name: self.counts.get(name, 0) + n for name, n in later.counts.items()}
        both._doubles = self._doubles | later._doubles
        both._numbers = np.concatenate((self._numbers, later._numbers))
        both._steps = np.concatenate((self._steps, later._steps))
        both._times = np.concatenate((self._times, later._times))
        both._values = np.concatenate((self._values, later._values))
        return both

    def _indices(self, number: int) -> Ints:
        self._requests += 1
        if self._requests <= _SCANS or len(self._numbers) < _SORTED_FROM:
            is_named: Flags = self._numbers == number
            return is_named.nonzero()[0]
        order, bounds = self._by_name
        return order[bounds[number] : bounds[number + 1]].astype(np.int64)

    @cached_property
    def _by_name(self) -> tuple[Ints, Ints]:
        narrow = np.min_scalar_type(len(self._numbers))
        bounds = np.append(0, np.bincount(self._numbers).cumsum())
        return self._numbers.argsort(kind="stable").astype(narrow), bounds.astype(narrow)


def _counts(numbers: Ints, names: Names) -> dict[str, int]:
    """How often each name occurs, in order of first appearance."""
    counts = np.bincount(numbers)
    firsts = np.full(len(counts), len(numbers))
    np.minimum.at(firsts, numbers, np.arange(len(numbers)))
    present = numbers[np.sort(firsts[counts > 0])]
    return dict(
        zip(map(names.by_number.__getitem__, present.tolist()), counts[present].tolist(), strict=True)
    )
