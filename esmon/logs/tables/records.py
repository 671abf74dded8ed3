"""Logs kept as JSON objects, one a line."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from esmon.logs.tables import cells
from esmon.logs.tables.axes import Cells, Rows
from esmon.logs.tables.headings import TIMES, is_label, is_log, key_of
from esmon.vocabulary import role_of

DEEPEST = 32
Record = dict[str, Any]


class JsonLines:
    def __init__(self, complain: Callable[[int, str], None]) -> None:
        self._complain = complain

    def parse(self, data: bytes, first_line: int) -> Iterator[Rows]:
        yield rows_of(self._records(data, first_line))

    def is_whole(self, line: str) -> bool:
        return record_in(line) is not None

    def _records(self, data: bytes, first_line: int) -> Iterator[Record]:
        for at, line in enumerate(data.decode("utf-8-sig", errors="replace").split("\n"), first_line):
            if (record := record_in(line)) is not None:
                yield record
            elif line.strip():
                self._complain(at, f"is not a JSON object, or is over {DEEPEST} levels deep, and is left out")


def record_in(line: str) -> Record | None:
    """The line's object, with nested keys joined by slashes."""
    try:
        found = json.loads(line)
        return flattened(found) if isinstance(found, dict) else None
    except (ValueError, RecursionError):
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
    found: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    labels: dict[str, dict[int, str]] = defaultdict(dict)
    count = 0
    for row, record in enumerate(records):
        count += 1
        for name, value in record.items():
            if type(value) is not float:
                if is_label(name) and isinstance(value, str | int):
                    labels[name][row] = str(value)
                if (value := _number(name, value)) is None:
                    continue
            rows, values = found[name]
            rows.append(row)
            values.append(value)
    return Rows(
        count,
        {name: Cells(np.array(rows), np.array(values, np.float64)) for name, (rows, values) in found.items()},
        {name: [texts.get(row, "") for row in range(count)] for name, texts in labels.items()},
    )


def _number(name: str, value: object) -> float | None:
    try:
        if type(value) is int:
            return float(value)
        if type(value) is str and len(value) < 100:
            return cells.moment(value) if key_of(name) in TIMES else cells.number(value)
    except (ValueError, OverflowError):
        pass
    return None


def is_row(record: Record) -> bool:
    numeric = [
        name for name, value in record.items() if _number(name, value) is not None or type(value) is float
    ]
    texts = [name for name, value in record.items() if isinstance(value, str) and name not in numeric]
    if all(name.rpartition("/")[2].isdigit() for name in numeric):  # whole columns, as pandas writes them
        return False
    has_lists = list in map(type, record.values())
    return is_log(numeric + texts, texts) and (not has_lists or any(role_of(name).mode for name in numeric))
