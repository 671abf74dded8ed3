"""Logs kept as JSON objects, one a line."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import jiter
import numpy as np

from esmon.logs.tables import cells
from esmon.logs.tables.headings import TIMES, is_label, is_log, key_of
from esmon.logs.tables.rows import Cells, Rows
from esmon.series import Ints
from esmon.vocabulary import role_of

DEEPEST = 32
type Record = dict[str, Any]


class JsonLines:
    def __init__(self, complain: Callable[[int, str], None]) -> None:
        self.line = 1  # the number of the next
        self._complain = complain

    def parse(self, data: bytes) -> Iterator[Rows]:
        yield rows_of(self._records(data))

    def is_whole(self, line: str) -> bool:
        return record_in(line) is not None

    def _records(self, data: bytes) -> Iterator[Record]:
        first_line, self.line = self.line, self.line + data.count(b"\n")
        for at, line in enumerate(data.decode("utf-8-sig", errors="replace").split("\n"), first_line):
            if (record := record_in(line)) is not None:
                yield record
            elif line.strip():
                self._complain(at, f"is not a JSON object, or is over {DEEPEST} levels deep, and is left out")


def record_in(line: str) -> Record | None:
    """The line's object, with nested keys joined by slashes."""
    try:
        try:
            found = jiter.from_json(line.encode())
        except ValueError:  # it refuses lone surrogates, which Python writes for a file name or a cut emoji
            found = json.loads(line)
        return flattened(found) if isinstance(found, dict) else None
    except ValueError, RecursionError:
        return None


def are_log(lines: list[str]) -> bool:
    """Whether a file that begins so is a log. Any line may show it: mmcv's first is its configuration."""
    records = [record for line in lines if (record := record_in(line))]
    return 2 * len(records) >= sum(bool(line.strip()) for line in lines[:-1]) and any(map(is_row, records))


def flattened(record: Record, depth: int = 1) -> Record:
    if dict not in map(type, record.values()):
        return record
    if depth >= DEEPEST:
        raise ValueError(f"over {DEEPEST} levels deep")
    flat = {}
    for key, value in record.items():
        if not isinstance(value, dict):
            flat[key] = value
        else:
            flat |= {f"{key}/{inner}": leaf for inner, leaf in flattened(value, depth + 1).items()}
    return flat


def rows_of(records: Iterable[Record]) -> Rows:
    """Most logs' rows are of a few shapes, and those of one shape are taken a column at a time."""
    shapes: dict[tuple[str, ...], tuple[list[int], list[object]]] = defaultdict(lambda: ([], []))
    count = 0
    for count, record in enumerate(records, 1):
        rows, values = shapes[tuple(record)]
        rows.append(count - 1)
        values += record.values()

    columns: dict[str, tuple[list[Ints], list[object]]] = defaultdict(lambda: ([], []))
    for names, (rows, values) in shapes.items():
        at = np.array(rows)
        for place, name in enumerate(names):
            shares, column = columns[name]
            shares.append(at)
            column += values[place :: len(names)]

    numbers, labels = {}, {}
    for name, (shares, column) in columns.items():
        at = np.concatenate(shares) if len(shares) > 1 else shares[0]
        if found := _cells(name, at, column):
            numbers[name] = _in_order(found) if len(shares) > 1 else found
        if is_label(name) and (texts := _texts(at, column)):
            labels[name] = [texts.get(row, "") for row in range(count)]
    return Rows(count, numbers, labels)


def _cells(name: str, rows: Ints, column: Sequence[object]) -> Cells | None:
    if set(map(type, column)) <= {float, int}:
        with suppress(OverflowError):
            return Cells(rows, np.array(column, np.float64))
    found = {
        index: number for index, value in enumerate(column) if (number := _number(name, value)) is not None
    }
    return Cells(rows[list(found)], np.array(list(found.values()))) if found else None


def _texts(rows: Ints, column: Sequence[object]) -> dict[int, str]:
    pairs = zip(rows.tolist(), column, strict=True)
    return {row: str(value) for row, value in pairs if isinstance(value, str | int)}


def _in_order(found: Cells) -> Cells:
    order = found.rows.argsort(kind="stable")
    return Cells(found.rows[order], found.values[order])


def _number(name: str, value: object) -> float | None:
    try:
        if type(value) is float or type(value) is int:
            return float(value)
        if type(value) is str and len(value) < 100:
            return cells.moment(value) if key_of(name) in TIMES else cells.number(value)
    except ValueError, OverflowError:
        pass
    return None


def is_row(record: Record) -> bool:
    numeric = [name for name, value in record.items() if _number(name, value) is not None]
    texts = [name for name, value in record.items() if isinstance(value, str) and name not in numeric]
    if all(name.rpartition("/")[2].isdigit() for name in numeric):  # whole columns, as pandas writes them
        return False
    has_lists = list in map(type, record.values())
    return is_log(numeric + texts, texts) and (not has_lists or any(role_of(name).mode for name in numeric))
