"""Turns a table's rows into points: which column is the step, which the time, and which only label a row."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from esmon.logs.points import RUN_SEPARATOR, Batch, Column
from esmon.series import Floats, Ints
from esmon.vocabulary import role_of

# In order of preference. "" is the unnamed index that pandas writes.
STEPS = (
    *("global_step", "trainer/global_step", "train/global_step", "step", "steps", "_step"),
    *("time/total_timesteps", "training_iteration", "total_timesteps", "timesteps", "timestep"),
    *("iteration", "iterations", "iter", "epoch", "epochs", "episode", "round", "unnamed:_0", ""),
)
TIMES = (
    *("wall_time", "walltime", "timestamp", "_timestamp", "datetime"),
    *("time/time_elapsed", "time_total_s", "elapsed", "elapsed_time", "_runtime", "time"),
)
RUN_LABELS = ("run", "run_id", "run_name", "fold")
SPLIT_LABELS = ("mode", "phase", "split", "stage", "set", "subset")
NAME_LABELS = ("tag", "series", "metric", "metric_name", "key", "name", "variable")
SETTING = "config/"  # Ray repeats a trial's settings in every row
_WANDB_BAND = re.compile(r"__(MIN|MAX)$")


@lru_cache(maxsize=1 << 14)
def key_of(header: str) -> str:
    """A header without the differences that hands and spreadsheets make."""
    return re.sub(r"[\s-]+", "_", header.strip(" #").casefold())


def is_label(header: str) -> bool:
    return key_of(header) in RUN_LABELS + SPLIT_LABELS + NAME_LABELS


def is_log(headers: Iterable[str], text_columns: Iterable[str]) -> bool:
    """Tells a training log from a data set, a list of predictions or a summary of many runs."""
    keys = {header: key_of(header) for header in headers}
    rest = [header for header, key in keys.items() if key not in STEPS + TIMES and not is_label(header)]
    roles = [role_of(header) for header in rest]
    metrics = sum(role.kind in ("loss", "score") for role in roles)
    has_text = any(header in rest and keys[header] != "date" for header in text_columns)
    if any(key in STEPS[:-2] for key in keys.values()):
        return bool(rest) and (metrics > 0 or any(role.split for role in roles) or not has_text)
    marked = any(role.mode and (role.split or role.word == "loss") for role in roles)
    return not has_text and metrics > 0 and (2 * metrics > len(rest) or (marked and 3 * metrics >= len(rest)))


class Cells(NamedTuple):
    """The cells of one column that hold a number."""

    rows: Ints
    values: Floats


@dataclass
class Rows:
    count: int
    numbers: dict[str, Cells]
    labels: dict[str, list[str]] = field(default_factory=dict)  # a text for every row
    settings: dict[str, object] = field(default_factory=dict)


class WrongAxis(Exception):
    """A column taken for the step or the time has turned out not to be one: read the table again."""

    def __init__(self, unfit: frozenset[str]) -> None:
        self.unfit = unfit


@dataclass(frozen=True)
class Columns:
    columns: Mapping[str, Column]

    @property
    def counts(self) -> Mapping[str, int]:
        return {name: len(column.steps) for name, column in self.columns.items()}

    def column(self, name: str) -> Column:
        return self.columns[name]


class Axes:
    """Gives each row a step and a time, and remembers enough to go on with the next rows."""

    def __init__(self, unfit: frozenset[str] = frozenset()) -> None:
        self._unfit = unfit
        self._rows = 0
        self._step: int | None = None
        self._last_pair: dict[tuple[str, str], tuple[float, float]] = {}

    def batch(self, rows: Rows) -> Batch:
        keys = {name: key_of(name) for name in rows.numbers}
        axes = {key: rows.numbers[name] for name, key in keys.items() if key in STEPS + TIMES}
        if (
            "mode" in rows.labels and {"iter", "epoch"} <= axes.keys()
        ):  # mmcv: validation counts its own batches
            trains = np.array(rows.labels["mode"])[axes["iter"].rows] != "val"
            axes["iter"] = Cells(axes["iter"].rows[trains], axes["iter"].values[trains])
        positions = np.arange(self._rows, self._rows + rows.count)
        steps = self._steps(axes, positions)
        times = self._times(axes, steps)
        self._rows += rows.count

        for name in [name for name in keys if name.startswith(SETTING)]:
            rows.settings[name.removeprefix(SETTING)] = float(rows.numbers[name].values[0])
            del keys[name]
        columns = {}
        for name, (at, values) in _named(rows, [name for name, key in keys.items() if self._is_series(key)]):
            full = slice(None) if len(at) == rows.count else at
            known = np.broadcast_to(np.nan, len(at)) if times is None else times[full]
            columns[name] = Column(steps[full], values, known, positions[full])
        axis = next((key for key in STEPS if key in axes and key not in self._unfit), None)
        return Batch(Columns(columns), settings=rows.settings, by_epoch=axis == "epoch")

    def _is_series(self, key: str) -> bool:
        return key not in STEPS + TIMES or (key in self._unfit and key != "")

    def _steps(self, axes: Mapping[str, Cells], positions: Ints) -> Ints:
        """A row's own step; else the step of the row before; else, in a table with none, its number."""
        steps = np.full(len(positions), np.nan)
        for key in STEPS:
            if key in axes and key not in self._unfit:
                at, values = axes[key]
                used = np.isnan(steps[at]) & ~np.isnan(values)
                if ((values != np.rint(values)) | (np.abs(values) > 2**53))[used].any():
                    raise WrongAxis(self._unfit | {key})
                if "epoch" in axes and key != "epoch" and used.any():
                    self._check(key, axes[key], "epoch", axes["epoch"])
                steps[at[used]] = values[used]
        missing = np.isnan(steps)
        if missing.any():
            source = np.maximum.accumulate(np.where(missing, -1, np.arange(len(steps))))
            steps = np.where(source >= 0, steps[source], positions if self._step is None else self._step)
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
                times[axes[key].rows] = axes[key].values
        return times

    def _check(self, key: str, cells: Cells, guide_key: str, guide: Cells) -> None:
        """An axis never falls while its guide rises. A step that does counts the batches within an epoch."""
        _, ours, theirs = np.intersect1d(cells.rows, guide.rows, assume_unique=True, return_indices=True)
        if len(ours):
            last = self._last_pair.get((key, guide_key), (np.nan, np.nan))
            falls = np.diff(cells.values[ours], prepend=last[0]) < 0
            if (falls & (np.diff(guide.values[theirs], prepend=last[1]) > 0)).any():
                raise WrongAxis(self._unfit | {key})
            self._last_pair[key, guide_key] = cells.values[ours[-1]], guide.values[theirs[-1]]


def _named(rows: Rows, headers: list[str]) -> Iterator[tuple[str, Cells]]:
    """Each column as one series, or as several where labels say whose each row is."""
    labels = {key_of(header): texts for header, texts in rows.labels.items()}
    runs, splits, names = (
        next((labels[key] for key in keys if key in labels), [""] * rows.count if labels else [])
        for keys in (RUN_LABELS, SPLIT_LABELS, NAME_LABELS)
    )
    for header in headers:
        cells = rows.numbers[header]
        if _WANDB_BAND.search(header):
            continue
        if not labels:
            # W&B exports many runs side by side, as "run - metric", each with a band around it.
            name = header.replace(" - ", RUN_SEPARATOR, 1) if f"{header}__MIN" in rows.numbers else header
            yield name, cells
            continue
        members: dict[str, list[int]] = {}
        is_value = key_of(header) == "value"
        for index, row in enumerate(cells.rows.tolist()):
            name = names[row] if is_value and names[row] else header
            if role_of(splits[row]).split:
                name = f"{splits[row]}/{name}"
            members.setdefault(runs[row] + RUN_SEPARATOR + name if runs[row] else name, []).append(index)
        for name, indexes in members.items():
            yield name, Cells(cells.rows[indexes], cells.values[indexes])
