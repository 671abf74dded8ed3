"""A job's side, once for all frameworks: log, keep the best weights, honour requests, restore."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from io import BufferedWriter
from pathlib import Path
from typing import Protocol, Self, TypedDict

import numpy as np

from esmon.control.files import Content, Folder
from esmon.control.job import Job
from esmon.control.messages import Request
from esmon.control.troubles import Troubles
from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.judge.verdict import Declared
from esmon.logs.writer import EventWriter
from esmon.series import Run, Series
from esmon.settings import Mode, Rule
from esmon.vocabulary import role_of


@dataclass(frozen=True)
class Best:
    metric: str
    mode: Mode
    step: int
    value: float  # as logged


class Weights(Protocol):
    """What a framework supplies: one spare copy of its model's weights, and a file format for it."""

    filename: str

    def copy(self) -> None:
        """Make the spare copy equal to the model."""

    def restore(self) -> None:
        """Make the model equal to the spare copy."""

    def write(self, file: BufferedWriter, best: Best) -> None:
        """Write the spare copy and `best` together, so that no crash can part them."""

    def read(self, path: Path) -> Best:
        """Take the spare copy from a file that `write` made."""


class Progress(TypedDict):
    """What a resumable checkpoint must hold for the keeper. Plain values, which any format can store."""

    step: int
    history: dict[str, tuple[list[int], list[float]]]  # each series' steps and values


class Keeper:
    """Call `log` and `evaluated` as the job goes, leave on `should_stop`, then `restore` and `close`.

    With `resume`, the best weights in `logdir` stay the ones to beat, and `progress` is what the job's
    checkpoint held, if it has one. Without, they are removed. Once training runs, no disk error ends it.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        weights: Weights,
        *,
        metric: str,
        mode: Mode | None = None,
        rule: Rule | None = None,
        planned_steps: int | None = None,
        resume: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self.logdir = Path(logdir).absolute()
        self.metric, self.mode = metric, direction_of(metric, mode)
        self.best: Best | None = None
        self._rule = rule and replace(rule, metric=self.metric, mode=self.mode)
        self._weights = weights
        self._folder, self._troubles = Folder(self.logdir), Troubles(self.logdir)
        self._best_is_saved = True
        self._history = progress["history"] if progress else {}
        step = progress["step"] if progress else 0
        if resume:
            self._adopt_best()
        with writing_to(logdir):
            self.logdir.mkdir(parents=True, exist_ok=True)
            if not resume:
                self._folder.remove(weights.filename)
            self._log = EventWriter(self.logdir, first_step=step + 1 if progress else 0)
        self.job = Job(
            self.logdir, resume, step=step, metric=metric, mode=self.mode, planned_steps=planned_steps
        )
        if self.best:
            self.job.improved(self.best.step)
            self.job.saved(weights.filename)
        if self._log.restarts:  # at once, so that nobody takes the abandoned points for this job's
            self.log(step, {})

    @property
    def step(self) -> int:
        """The latest step that the job has told of."""
        return self.job.step or 0

    def log(self, step: int, values: Mapping[str, float]) -> None:
        """Append `values` to the log, flushed."""
        logged = {name: as_logged(value) for name, value in values.items()}
        self.job.step = step
        for name, value in logged.items():
            steps, series = self._history.setdefault(name, ([], []))
            steps.append(step)
            series.append(value)
        self._log.add(step, logged)
        with self._troubles.survived("write the log"):
            self._log.flush()

    def evaluated(self, step: int, values: Mapping[str, float]) -> bool:
        """Log an evaluation of the weights that the model holds now; return whether it is the new best."""
        if self.metric not in values:
            raise EsmonError(f"the evaluation has no {self.metric!r}, only {', '.join(values)}")
        value = as_logged(values[self.metric])
        is_best = self._beats_best(value)
        if is_best:
            self._weights.copy()
            self.best, self._best_is_saved = Best(self.metric, self.mode, step, value), False
            self.job.improved(step)
        self._save_best()  # before the log line, on which a monitor may act at once
        self.log(step, values)
        if self._rule:
            self._apply(self._rule)
        return is_best

    def should_stop(self, step: int | None = None) -> bool:
        return self.job.should_stop(step)

    def restore(self) -> Best | None:
        """Put the best weights back into the model. With no finite evaluation there are none."""
        if self.best:
            self._weights.restore()
            self.job.restored(self.best.step, self.best.value)
        return self.best

    def save(self, filename: str, content: Content) -> bool:
        """Replace a checkpoint atomically. If the disk refuses, warn, leave the old one and return False."""
        with self._troubles.survived(f"save {filename}"):
            self._folder.remove_drafts(filename)
            self._folder.replace(filename, content)
            return True
        return False

    def progress(self) -> Progress:
        history = {name: (list(steps), list(values)) for name, (steps, values) in self._history.items()}
        return {"step": self.step, "history": history}

    def close(self, error: BaseException | None = None) -> None:
        """Try once more what the disk has refused, and leave the receipt."""
        try:
            self._save_best()
            with self._troubles.survived("write the log"), closing(self._log):
                if self._history:
                    self._log.flush()
        finally:
            self.job.close(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _adopt_best(self) -> None:
        path = self.logdir / self._weights.filename
        if path.exists():
            self.best = self._weights.read(path)
            if (self.best.metric, self.best.mode) != (self.metric, self.mode):
                raise EsmonError(
                    f"{path} is the best by {self.best.metric} ({self.best.mode}), "
                    f"so the run cannot resume judged by {self.metric} ({self.mode})"
                )

    def _beats_best(self, value: float) -> bool:
        if not math.isfinite(value):
            return False
        if self.best is None:
            return True
        return value < self.best.value if self.mode == "min" else value > self.best.value

    def _save_best(self) -> None:
        if (best := self.best) and not self._best_is_saved:
            self.job.saved(None)  # the receipt must not name a file that holds older weights
            if self.save(self._weights.filename, lambda file: self._weights.write(file, best)):
                self._best_is_saved = True
                self.job.saved(self._weights.filename)

    def _apply(self, rule: Rule) -> None:
        series = {
            name: Series.of(name, steps, np.array(values, np.float32))
            for name, (steps, values) in self._history.items()
        }
        run = Run(self.logdir.name, self.logdir, series, points=sum(map(len, series.values())))
        card = self.job.card
        verdict = judge(run, rule, Declared(card.metric, card.mode, card.planned_steps, card.patience_from))
        if verdict.due:
            request = Request(automatic=True, reason=verdict.due.reason, stop_step=verdict.due.step)
            self.job.stop(request, str(rule))


@contextmanager
def writing_to(logdir: str | os.PathLike[str]) -> Iterator[None]:
    """Before training starts there is nothing to lose, so a folder that cannot be written is an error."""
    try:
        yield
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise EsmonError(f"cannot write to {logdir}: {cause}") from None


def direction_of(metric: str, mode: Mode | None = None) -> Mode:
    mode = mode or role_of(metric).mode
    if mode not in ("min", "max"):
        raise EsmonError(f"cannot tell whether a lower or a higher {metric} is better: give mode, min or max")
    return mode


def as_logged(value: float) -> float:
    """Event files hold float32, and a job must rank its evaluations as a reader of its log will."""
    with np.errstate(over="ignore"):
        return float(np.float32(float(value)))
