"""Logs kept as JSON: one object a line, or one document such as the HF Trainer's state."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from esmon.logs.tables import cells
from esmon.logs.tables.axes import TIMES, Cells, Rows, is_label, is_log, key_of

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
    return 2 * len(records) >= sum(bool(line.strip()) for line in lines[:-1]) and any(map(_is_row, records))


def document_records(document: object) -> list[Record]:
    """The rows of `trainer_state.json`, of a list of objects, or of Keras' `history`, an object of lists."""
    if isinstance(document, dict) and "log_history" in document:
        document = document["log_history"]
    if isinstance(document, dict):
        columns = {name: values for name, values in flattened(document).items() if isinstance(values, list)}
        length = max(map(len, columns.values()), default=0)
        return [
            {name: values[at] for name, values in columns.items() if at < len(values)} for at in range(length)
        ]
    return [flattened(row) for row in document if isinstance(row, dict)] if isinstance(document, list) else []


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
            if is_label(name):
                labels[name][row] = str(value)
            elif (number := value if type(value) is float else _number(name, value)) is not None:
                rows, values = found[name]
                rows.append(row)
                values.append(number)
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


def _is_row(record: Record) -> bool:
    numeric = [
        name for name, value in record.items() if _number(name, value) is not None or type(value) is float
    ]
    texts = [name for name, value in record.items() if isinstance(value, str | list) and name not in numeric]
    return is_log(numeric + texts, texts)
