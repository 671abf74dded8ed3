"""Gathers a file's records into batches of points, start markers and problems."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import BinaryIO

import numpy as np

from esmon.logs.events.background import Background
from esmon.logs.events.bundle import read_bundle
from esmon.logs.events.columns import NAME_SHIFT, UNCLAIMED, EventPoints, Names, Rows, merged
from esmon.logs.events.decoding import Event
from esmon.logs.events.framing import Damage, Framer, Single
from esmon.logs.events.layouts import Layouts
from esmon.logs.events.stretches import MAX_BLOCK, Stretch, joined
from esmon.logs.events.view import FileView
from esmon.logs.points import Batch, Start

MAX_PROBLEMS = 10  # listed for one file
_BATCH_WEIGHT = MAX_BLOCK * 3 // 4  # in bytes; a full block makes a batch by itself
_FIRST_STRIDE, _LONGEST_STRIDE = 8 << 20, 256 << 20
_SINGLE_WEIGHT = 256  # roughly the memory of a decoded scalar
_ROW = np.dtype({"names": Rows._fields, "formats": ["i8", "i8", "i8", "f8", "f8"]})

type Found = Stretch | Single | Damage


class _Learnt(threading.local):
    """A sweep's files are alike, so readers share what they learn."""

    def __init__(self) -> None:
        self._layouts = Layouts()

    def layouts(self) -> Layouts:
        if self._layouts.full:
            self._layouts = Layouts()
        return self._layouts


_learnt = _Learnt()

# glibc hands freed memory back to the system unless it has seen a larger block freed. Without this one,
# which is never touched, each block's temporaries are faulted in afresh: a third of the reading time.
np.empty(8 * MAX_BLOCK, np.uint8)


class EventReader:
    """Follows one event file."""

    def __init__(self) -> None:
        self.offset = 0
        self.passed_over = None
        self._size = 0  # of the file, at the last call
        self._framer = Framer()
        self._found: list[Found] = []  # framed, but in no batch yet
        self._weight = 0
        self._batches: list[Batch] = []  # not handed over yet
        self._points = 0
        self._problems = 0
        self._met_non_event = False
        self._foreign: dict[str, int] = {}  # tags that other plugins have claimed, and at which offsets

    def can_go_on(self, has_grown: bool) -> bool:
        return True  # on NFS a blank tail fills in, and the size stays

    def read(self, file: BinaryIO, size: int, at_rest: bool = False) -> Iterator[Batch]:
        """Yield what lies between `offset` and `size`, in strides, so that the caller can stop at a limit."""
        end, stride = self._size, _FIRST_STRIDE
        self._size = size
        while (end := end + stride) < size:
            yield from self._read_to(file, end)
            stride = min(32 * stride, _LONGEST_STRIDE)
        yield from self._read_to(file, size)

    @staticmethod
    def read_ahead(readers: Sequence[EventReader], files: Sequence[BinaryIO], sizes: Sequence[int]) -> None:
        """Give new readers a start on their small files. Any may be left as it was."""
        layouts = _learnt.layouts()
        for reader, size, records in zip(readers, sizes, read_bundle(files, sizes, layouts), strict=False):
            reader._decode(records, layouts)
            reader._framer.offset = size

    def _read_to(self, file: BinaryIO, size: int) -> Iterator[Batch]:
        """After an OSError, the next call yields all that this one would have."""
        if self._framer.offset < size or self._found:
            self._frame(FileView(file, size))
        batches, self._batches = self._batches, []
        self.offset = self._framer.offset
        yield from batches

    def _frame(self, view: FileView) -> None:
        with closing(Background()) as decoder:  # numpy releases the GIL, so both halves run at once
            for found in self._framer.advance(view):
                self._found.append(found)
                self._weight += _weight(found)
                if self._weight >= _BATCH_WEIGHT:
                    decoder.start(partial(self._decode, self._found, _learnt.layouts()))
                    self._found, self._weight = [], 0
        if self._found:
            self._decode(self._found, _learnt.layouts())
        self._found, self._weight = [], 0

    @np.errstate(invalid="ignore")  # widening a signalling NaN would warn
    def _decode(self, found: Sequence[Found | Rows], layouts: Layouts) -> None:
        stretches = [each for each in found if isinstance(each, Stretch)]
        read = [*found, *layouts.read(joined(stretches))] if stretches else found
        singles = sorted(each for each in read if isinstance(each, Single))
        events = [(offset, event) for offset, event in singles if event]
        parts = [each for each in read if isinstance(each, Rows)]
        if not parts or any(event.scalars for _, event in events):
            parts.append(self._rows(events, layouts.names))
        rows = self._without_foreign(merged(parts), layouts.names)
        starts = [
            Start(event.step, event.time, self._points + int(rows.offsets.searchsorted(offset)))
            for offset, event in events
            if event.is_start
        ]
        points = EventPoints(rows, layouts.names, self._points)
        self._points += len(rows.offsets)
        damage = [each for each in found if isinstance(each, Damage)]
        self._batches.append(Batch(points, starts, self._report(damage, singles)))

    def _rows(self, events: list[tuple[int, Event]], names: Names) -> Rows:
        points = []
        for offset, event in events:
            for scalar in event.scalars:
                if scalar.is_foreign:
                    self._foreign.setdefault(scalar.name, offset)
                else:
                    points.append((offset, names.label(scalar), event.step, event.time, scalar.value))
        table = np.array(points, _ROW)
        return Rows._make(table[field].copy() for field in Rows._fields)

    def _without_foreign(self, rows: Rows, names: Names) -> Rows:
        """TensorFlow may name a tensor's plugin only in its tag's first event."""
        if not self._foreign or not (rows.labels & UNCLAIMED).any():
            return rows
        numbers, inverse = np.unique(rows.labels >> NAME_SHIFT, return_inverse=True)
        claims = np.array([self._foreign.get(names.by_number[number], np.inf) for number in numbers])
        return rows.select((rows.labels & UNCLAIMED == 0) | (rows.offsets < claims[inverse]))

    def _report(self, damage: list[Damage], singles: list[Single]) -> list[str]:
        non_event = next((offset for offset, event in singles if event is None), None)
        if non_event is not None and not self._met_non_event:
            self._met_non_event = True
            damage.append(
                Damage(non_event, f"skipped records that are not events, the first at byte {non_event}")
            )
        messages = []
        for offset, message in sorted(damage):
            self._problems += 1
            if self._problems <= MAX_PROBLEMS:
                messages.append(message)
            elif self._problems == MAX_PROBLEMS + 1:
                messages.append(f"more damage from byte {offset} on is skipped, but not listed")
        return messages


def _weight(found: Found) -> int:
    if isinstance(found, Stretch):
        return len(found.block)
    scalars = len(found.event.scalars) if isinstance(found, Single) and found.event else 0
    return _SINGLE_WEIGHT * (1 + scalars)
