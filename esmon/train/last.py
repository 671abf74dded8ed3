"""`last.pt`: all that a resume needs, and when it is worth writing."""

import os
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from esmon.control.files import Folder, is_absent
from esmon.errors import EsmonError
from esmon.keeper import Keeper, Ranks, on_first, refuse_if_alive, writing_to
from esmon.keeper.pytorch import resuming_from, to_host, write
from esmon.logs.writer import has_events
from esmon.train.course import Course
from esmon.train.gauge import LossGauge
from esmon.train.learner import Learner

BEST, LAST = "best.pt", "last.pt"
# How old last.pt may grow before it is renewed: after an evaluation, and on the way to one.
SECONDS_AFTER_EVALUATION, SECONDS_IN_TRAINING = 1.0, 60.0
MOST_TIME_COPYING = 0.02  # the share of training that may go on copying a large state to the host


class Last:
    """Every method is a collective. Rank 0 alone reads and writes, so the ranks need share no disk."""

    def __init__(
        self, logdir: Path, learner: Learner, course: Course, gauge: LossGauge, ranks: Ranks
    ) -> None:
        self._path, self._ranks = logdir / LAST, ranks
        self._learner, self._course, self._gauge = learner, course, gauge
        self._saved_at, self._cost, self._exists = monotonic(), 0.0, False

    def claim(self, resume: bool, overwrite: bool) -> bool:
        """Refuse a used folder, clear it or take up its run. Return whether there was a state to take up."""
        if resume and overwrite:
            raise EsmonError("resume and overwrite exclude each other")
        state = on_first(self._ranks, self._read if resume else partial(self._clear, overwrite))
        if state is not None:
            self._exists = True
            try:
                self._learner.load_state_dict(state)
                own = state["ranks"][self._ranks.rank % len(state["ranks"])]
                self._course.load_state_dict(own)
                self._gauge.load_state_dict(own)
            except (LookupError, RuntimeError, TypeError, ValueError) as error:
                cause = " ".join(str(error).split())[:200]
                raise EsmonError(f"cannot resume from {self._path}: it does not fit: {cause}") from error
        return self._exists

    def renew(self, keeper: Keeper, is_evaluated: bool) -> None:
        """Save, if enough would be lost without it."""
        seconds = SECONDS_AFTER_EVALUATION if is_evaluated else SECONDS_IN_TRAINING
        is_old = monotonic() - self._saved_at >= max(seconds, self._cost / MOST_TIME_COPYING)
        if self._ranks.share(is_old or (is_evaluated and not self._exists)):
            self.save(keeper)

    def save(self, keeper: Keeper) -> None:
        self._gauge.deliver(keeper.log, wait=True)  # a resume will not log these again
        began = monotonic()
        of_ranks = self._ranks.gather(self._course.state_dict() | self._gauge.state_dict())
        if self._ranks.rank == 0:
            place = {"epoch": self._course.epoch, "step": self._course.step, "ranks": of_ranks}
            keeper.save(LAST, partial(write, state=to_host(self._learner.state_dict()) | place))
        self._saved_at, self._exists = monotonic(), True
        self._cost = self._saved_at - began

    def _read(self) -> dict[str, Any] | None:
        if is_absent(self._path):
            return None
        with resuming_from(self._path) as state:
            return state

    def _clear(self, overwrite: bool) -> None:
        logdir = self._path.parent
        if overwrite:  # last.pt before best.pt, so that no crash leaves a resumable run without its best
            refuse_if_alive(logdir)
            with writing_to(logdir):
                Folder(logdir).remove(LAST)
        elif any(os.path.lexists(logdir / name) for name in (BEST, LAST)) or has_events(logdir):
            raise EsmonError(
                f"{logdir} already holds a run: choose another folder, or ask to resume or overwrite"
            )
