"""A job's own rule: the history that the judge needs, kept so that an evaluation costs next to nothing."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.judge.verdict import Declared, Verdict
from esmon.logs.library import Library
from esmon.series import Run, Series
from esmon.settings import Mode, Rule

POINT = np.dtype([("step", np.int64), ("moment", np.float64), ("value", np.float32)], align=True)


class Column:
    """One series, in room that doubles, so that the judge is handed views and never copies."""

    def __init__(self, earlier: Series | None) -> None:
        self._size = 0 if earlier is None else len(earlier)
        self._points = np.zeros(self._size + 64, POINT)
        if earlier is not None:
            points = self._points[: self._size]
            points["step"], points["moment"], points["value"] = earlier.steps, earlier.steps, earlier.values

    def add(self, step: int, value: float) -> None:
        while self._size and self._points["step"][self._size - 1] >= step:  # as in a log, the last stands
            self._size -= 1
        if self._size == len(self._points):
            self._points = np.concatenate([self._points, self._points])
        self._points[self._size] = step, step, value
        self._size += 1

    def series(self, name: str) -> Series:
        points = self._points[: self._size]
        times = np.broadcast_to(np.nan, self._size)
        return Series(name, points["step"], points["value"], times, points["moment"])


class Referee:
    """With `resume`, the history so far comes from the log, so the job and an audit judge the same points."""

    def __init__(self, logdir: Path, rule: Rule, resume: bool) -> None:
        self.rule, self._logdir = rule, logdir
        self._earlier = _logged_in(logdir) if resume else {}
        self._columns: dict[str, Column] = {}
        self._respite = 0  # evaluations still to come in which patience cannot run out

    def add(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if name not in self._columns:
                self._columns[name] = Column(self._earlier[name].current if name in self._earlier else None)
            self._columns[name].add(step, value)

    def due(self, declared: Declared, latest: float, is_best: bool) -> Verdict | None:
        """The verdict, if the rule holds at the evaluation just added. The judge is spared if it cannot."""
        self._respite -= 1
        may_diverge = not math.isfinite(latest) or (self.rule.is_auto and not is_best)
        if self._respite >= 0 and not may_diverge and not self.rule.like:
            return None
        series = {name: column.series(name) for name, column in self._columns.items()}
        verdict = judge(_run_of(self._logdir, series), self.rule, declared)
        if verdict.refusal:
            raise EsmonError(verdict.refusal)
        self._respite = verdict.standing.patience - verdict.standing.waited - 1 if verdict.standing else 0
        return verdict if verdict.due else None


def pick_metric(logdir: Path, values: Mapping[str, float], mode: Mode | None) -> tuple[str, Mode]:
    """The metric that a monitor would pick from a first evaluation."""
    for prefix in ("", "val/"):  # these are validation's figures, whether or not their names say so
        series = {prefix + name: Series.of(prefix + name, [0], [value]) for name, value in values.items()}
        if metric := judge(_run_of(logdir, series), Rule(mode=mode)).metric:
            return metric.name.removeprefix(prefix), metric.mode
    raise EsmonError(f"cannot tell what to keep the best weights by: give metric, one of {', '.join(values)}")


def _run_of(logdir: Path, series: Mapping[str, Series]) -> Run:
    return Run(logdir.name, logdir, series, points=sum(map(len, series.values())))


def _logged_in(logdir: Path) -> Mapping[str, Series]:
    library = Library([logdir], once=True)
    library.refresh()
    return next((run.series for run in library.runs.values() if run.path == logdir), {})
