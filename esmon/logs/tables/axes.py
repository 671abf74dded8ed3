"""Turns a table's rows into points: a step and a time for each row, and a name for each cell."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from esmon.logs.points import RUN_SEPARATOR, Batch
from esmon.logs.tables.cells import is_number
from esmon.logs.tables.headings import NAME_LABELS, RUN_LABELS, SPLIT_LABELS, STEPS, TIMES, key_of
from esmon.logs.tables.rows import Cells, Rows, TablePoints
from esmon.series import Flags, Floats, Ints
from esmon.vocabulary import role_of, split_named

SETTING = "config/"  # Ray repeats a trial's settings in every row
_FAR_FUTURE = 1e11  # as seconds, the year 5138; as milliseconds, 1973
_WANDB_BAND = re.compile(r"__(MIN|MAX)$")


class WrongAxis(Exception):
    """A column taken for the step, the time or a label has turned out not to be one: read again."""

    def __init__(self, unfit: frozenset[str]) -> None:
        self.unfit = unfit


class Axes:
    """Gives each row a step and a time, and remembers enough to go on with the next rows."""

    def __init__(self, unfit: frozenset[str] = frozenset()) -> None:
        self._unfit = unfit
        self._rows = 0
        self._step: int | None = None
        self._first_labels: dict[str, list[tuple[str, int]]] = {}
        self._last_pair: dict[tuple[str, str], tuple[float, float]] = {}

    def batch(self, rows: Rows) -> Batch:
        keys = {name: key_of(name) for name in rows.numbers}
        axes = {key: rows.numbers[name] for name, key in keys.items() if key in STEPS + TIMES}
        if "mode" in rows.labels and {"iter", "epoch"} <= axes.keys() and "iter" not in self._unfit:
            self._follow_training(axes, np.array(rows.labels["mode"]) != "val")
        steps = self._steps(axes, rows.length)
        times = self._times(axes, steps)
        first_row, self._rows = self._rows, self._rows + rows.length
        if any(key in STEPS[:-2] for key in axes):
            self._check_labels(rows, steps)

        # mmcv states its seed once, in a first row that has no step.
        stated = [
            n for n, k in keys.items() if k in RUN_LABELS and not _has_step(rows.numbers[n].rows[0], axes)
        ]
        settings = [name for name in keys if name.startswith(SETTING) or name in stated]
        series = [name for name, key in keys.items() if self._is_series(key) and name not in settings]
        axis = next((key for key in STEPS if key in axes and key not in self._unfit), None)
        return Batch(
            TablePoints(dict(_named(rows, series)), steps, times, first_row),
            settings={name.removeprefix(SETTING): rows.numbers[name].values.item(0) for name in settings},
            by_epoch=axis == "epoch",
        )

    def _follow_training(self, axes: dict[str, Cells], trains: Flags) -> None:
        """Validation rows count their own batches (mmcv), so they take the step before them."""
        if self._step is None and not trains[axes["iter"].rows[0]]:
            raise WrongAxis(self._unfit | {"iter"})
        for key in ("iter", "epoch"):
            kept = trains[axes[key].rows]
            axes[key] = Cells(axes[key].rows[kept], axes[key].values[kept])
        self._check("iter", axes["iter"], "training epoch", axes["epoch"], must_rise=True)

    def _check_labels(self, rows: Rows, steps: Ints) -> None:
        """A label that is new at each step names a checkpoint or an episode, and not a run."""
        for header in list(rows.labels):
            key = key_of(header)
            if key in self._unfit:
                del rows.labels[header]
            elif key in RUN_LABELS or (key == "name" and "value" not in map(key_of, rows.numbers)):
                first = self._first_labels.setdefault(key, [])
                first += zip(rows.labels[header][: 3 - len(first)], steps[:3].tolist(), strict=False)
                if len({text for text, _ in first}) == 3 and first[0][1] < first[1][1] < first[2][1]:
                    raise WrongAxis(self._unfit | {key})

    def _is_series(self, key: str) -> bool:
        return key not in STEPS + TIMES or (key in self._unfit and key != "")

    def _steps(self, axes: Mapping[str, Cells], length: int) -> Ints:
        """A row's own step; else the step of the row before; else, in a table with none, its number."""
        steps = np.full(length, np.nan)
        for key in STEPS:
            if key in axes and key not in self._unfit:
                at, values = axes[key]
                if not (used := np.isnan(steps[at]) & ~np.isnan(values)).all():
                    at, values = at[used], values[used]
                if ((values != np.rint(values)) | (np.abs(values) > 2**53)).any():
                    raise WrongAxis(self._unfit | {key})
                if "epoch" in axes and key != "epoch" and len(at):
                    self._check(key, axes[key], "epoch", axes["epoch"])
                steps[at] = values
        missing = np.isnan(steps)
        if missing.any():
            rows = np.arange(length)
            source = np.maximum.accumulate(np.where(missing, -1, rows))
            before = self._rows + rows if self._step is None else self._step
            steps = np.where(source >= 0, steps[source], before)
        if not missing.all():
            self._step = int(steps[-1])
        return steps.astype(np.int64)

    def _times(self, axes: Mapping[str, Cells], steps: Ints) -> Floats | None:
        times = None
        for key in reversed(TIMES):
            if key in axes and key not in self._unfit:
                if key == "time":  # as often a duration as a clock
                    self._check(key, axes[key], "step", Cells(np.arange(len(steps)), steps.astype(float)))
                times = np.full(len(steps), np.nan) if times is None else times
                times[axes[key].rows] = _in_seconds(axes[key].values)
        return times

    def _check(self, key: str, cells: Cells, guide_key: str, guide: Cells, must_rise: bool = False) -> None:
        """An axis never falls while its guide rises. A step that does counts the batches within an epoch."""
        _, ours, theirs = np.intersect1d(cells.rows, guide.rows, assume_unique=True, return_indices=True)
        if len(ours):
            last = self._last_pair.get((key, guide_key), (np.nan, np.nan))
            changes = np.diff(cells.values[ours], prepend=last[0])
            falls = changes <= 0 if must_rise else changes < 0
            if (falls & (np.diff(guide.values[theirs], prepend=last[1]) > 0)).any():
                raise WrongAxis(self._unfit | {key})
            self._last_pair[key, guide_key] = cells.values[ours[-1]], guide.values[theirs[-1]]


def _in_seconds(times: Floats) -> Floats:
    """Timestamps also come in milli-, micro- and nanoseconds."""
    for _ in range(3):
        if (finer := times > _FAR_FUTURE).any():
            times = np.where(finer, times / 1000, times)
    return times


def _has_step(row: int, axes: Mapping[str, Cells]) -> bool:
    return any(row in cells.rows for key, cells in axes.items() if key in STEPS)


def _named(rows: Rows, headers: list[str]) -> Iterator[tuple[str, Cells]]:
    """Each column as one series, or as several where labels say whose each row is."""
    keys = tuple(map(key_of, rows.labels))
    kinds: dict[tuple[str, ...], int] = {}
    kind_of = np.array(
        [kinds.setdefault(texts, len(kinds)) for texts in zip(*rows.labels.values(), strict=True)]
    )
    labels = [tuple(zip(keys, texts, strict=True)) for texts in kinds]
    for header in headers:
        cells = rows.numbers[header]
        if _WANDB_BAND.search(header):
            continue
        if f"{header}__MIN" in rows.numbers:  # W&B exports runs side by side, as "run - metric", in a band
            run, _, name = header.rpartition(" - ")
            if name != "_step":
                yield run + RUN_SEPARATOR + name if run else name, cells
        elif not labels:
            yield header, cells
        else:
            names: dict[str, int] = {}
            present, kind_at = np.unique(kind_of[cells.rows], return_inverse=True)
            owners = np.array(
                [names.setdefault(_name(header, labels[kind]), len(names)) for kind in present]
            )[kind_at]
            shares = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
            for name, share in zip(names, shares, strict=True):
                yield name, Cells(cells.rows[share], cells.values[share])


@lru_cache(maxsize=1 << 14)
def _name(header: str, labels: tuple[tuple[str, str], ...]) -> str:
    """What a cell's series is called, given its row's labels as (key, text)."""
    name, split, run = header, "", []
    for key, text in labels:
        if not text or (key not in RUN_LABELS and is_number(text)):
            continue
        if key in NAME_LABELS and key_of(header) == "value":
            name = text
        elif (key in SPLIT_LABELS and role_of(text).split) or (key in NAME_LABELS and split_named(text)):
            split = text.casefold().rstrip(".") + "/"
        elif key in NAME_LABELS and role_of(text).mode and not role_of(header).mode:
            name = f"{text}/{header}"
        elif key in (*RUN_LABELS, "name", "dataset"):
            run.append(text)
    return "/".join(run) + RUN_SEPARATOR * bool(run) + split + name
