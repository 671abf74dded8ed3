"""A log that is one JSON document, written anew each time it grows."""

import json
import os
from collections.abc import Iterator
from typing import BinaryIO

from esmon.logs.points import Batch
from esmon.logs.tables.axes import Axes
from esmon.logs.tables.headings import STEPS, key_of
from esmon.logs.tables.records import Record, flattened, is_row, rows_of
from esmon.logs.tables.rows import NO_POINTS
from esmon.vocabulary import role_of

LARGEST = 512 << 20
_EXPORTED = ("Wall time", "Step", "Value")  # what TensorBoard means by a row of three


class IsDocument(Exception):
    """A file taken for lines of text has turned out to be one JSON document: read it again."""


def is_document(name: str) -> bool:
    """Whether the name alone shows it: the Trainer's state, a history, or an export of TensorBoard's."""
    return name.lower().endswith(("trainer_state.json", "history.json")) or (
        "-tag-" in name and name.endswith(".json")
    )


class DocumentReader:
    """Reads the file whole, once. Any change calls for a new reader."""

    def __init__(self, unfit_axes: frozenset[str], expected: bool = True) -> None:
        """`expected`: its name or the user says that it is a log, and not settings or predictions."""
        self._expected = expected
        self.passed_over: str | None = None  # why the file is no log
        self.offset = 0
        self._axes = Axes(unfit_axes)

    def read(self, file: BinaryIO, size: int) -> Iterator[Batch]:
        try:
            if size > LARGEST:
                raise ValueError(f"it is over {LARGEST >> 20} MB")
            document = json.loads(os.pread(file.fileno(), size, 0) or b"{}")
            records = _records(document)
        except (ValueError, RecursionError) as error:
            self.passed_over = f"is not a whole JSON document: {error}"
            if self._expected:
                yield Batch(NO_POINTS, problems=[self.passed_over])
            return
        if not (any(map(is_row, records)) if self._expected else _are_history(records)):
            self.passed_over = "no history of a metric in this JSON document"
            return
        batch = self._axes.batch(rows_of(records))
        if isinstance(document, dict) and "log_history" in document:
            batch = batch._replace(settings={**_trainer_settings(document, records), **batch.settings})
        yield batch


def _trainer_settings(state: Record, records: list[Record]) -> Record:
    settings = {"max_steps": state.get("max_steps")}
    # The state holds the best value of the Trainer's metric, and not its name.
    best = state.get("best_metric")
    named = {name for row in records for name, value in row.items() if value == best}
    if best and len(named := {name for name in named if name.startswith("eval_")}) == 1:
        settings["metric_for_best_model"] = named.pop()
    return settings


def _records(document: object) -> list[Record]:
    """The rows of the Trainer's state, of a list of objects, or of an object of lists (Keras' `history`)."""
    if isinstance(document, dict) and "log_history" in document:
        document = document["log_history"]
    document = _listed(document)
    if isinstance(document, dict):
        lists = flattened({name: _listed(values) for name, values in document.items()})
        columns = {name: values for name, values in lists.items() if isinstance(values, list)}
        length = max(map(len, columns.values()), default=0)
        return [
            {name: values[at] for name, values in columns.items() if at < len(values)} for at in range(length)
        ]
    if not isinstance(document, list):
        return []
    if all(isinstance(row, list) and len(row) == len(_EXPORTED) for row in document):
        return [dict(zip(_EXPORTED, row, strict=True)) for row in document]
    return [flattened(row) for row in document if isinstance(row, dict)]


def _listed(value: object) -> object:
    """pandas writes a list as an object with the keys "0", "1" and so on."""
    return list(value.values()) if isinstance(value, dict) and all(map(str.isdigit, value)) else value


def _are_history(records: list[Record]) -> bool:
    return len(records) > 1 and any(
        is_row(row)
        and any(key_of(name) in STEPS or (role_of(name).split and role_of(name).mode) for name in row)
        for row in records[:100]
    )
