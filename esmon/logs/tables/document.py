"""A log that is one JSON document, written anew each time it grows."""

import json
import os
from collections.abc import Iterator
from typing import BinaryIO

from esmon.logs.points import Batch
from esmon.logs.tables.axes import Axes, Columns
from esmon.logs.tables.records import document_records, rows_of

LARGEST = 512 << 20


def is_document(name: str) -> bool:
    """By name alone: other JSON documents beside a log are annotations and vocabularies, and can be huge."""
    return name.lower().endswith(("trainer_state.json", "history.json"))


class DocumentReader:
    """Reads the file whole, once. Any change calls for a new reader."""

    def __init__(self, unfit_axes: frozenset[str]) -> None:
        self.offset = 0
        self._axes = Axes(unfit_axes)

    def read(self, file: BinaryIO, size: int) -> Iterator[Batch]:
        try:
            if size > LARGEST:
                raise ValueError(f"it is over {LARGEST >> 20} MB")
            document = json.loads(os.pread(file.fileno(), size, 0) or b"{}")
            records = document_records(document)
        except (ValueError, RecursionError) as error:
            yield Batch(Columns({}), problems=[f"is not a whole JSON document: {error}"])
            return
        rows = rows_of(records)
        if isinstance(document, dict) and "log_history" in document:
            rows.settings["max_steps"] = document.get("max_steps")
            # The state holds the best value of the Trainer's metric, and not its name.
            best = document.get("best_metric")
            named = {name for row in records for name, value in row.items() if value == best}
            if best and len(named := {name for name in named if name.startswith("eval_")}) == 1:
                rows.settings["metric_for_best_model"] = named.pop()
        yield self._axes.batch(rows)
