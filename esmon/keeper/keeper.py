"""The keeper as a training loop sees it: the same calls, and the same answers, on every rank."""

import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from esmon.control import signals
from esmon.control.files import Content
from esmon.control.job import Job
from esmon.control.messages import Request
from esmon.errors import EsmonError
from esmon.keeper.accord import Accord
from esmon.keeper.best import Best, Misfit, Weights, as_logged
from esmon.keeper.desk import Desk
from esmon.keeper.ranks import ALONE, Ranks, on_first
from esmon.keeper.workers import deaths_ignored
from esmon.settings import Mode, Rule

# Kernels on a GPU may add in another order each time.
MATCH_RELATIVE, MATCH_ABSOLUTE = 1e-4, 1e-7


class Keeper:
    """Logs a job, keeps its best weights, honours stops and rate cuts, restores, and leaves the receipt::

        ranks = pytorch.ranks()
        with Keeper(logdir, TorchWeights(model, ranks), ranks=ranks, on_cut=RateCuts([optimizer])) as keeper:
            for step in ...:
                ...                                    # train
                keeper.log(step, {"train/loss": loss})
                if it_is_time:
                    keeper.evaluated(step, scores)     # already reduced over the ranks
                    keeper.save("last.pt", partial(write, state=to_host(state)))
                if keeper.should_stop(step):
                    break
            if keeper.restore():
                keeper.revalidated(scores)

    Every rank makes a Keeper, and calls `evaluated`, `should_stop` and `restore` equally often and in the
    same order. Rank 0 alone touches files, and only its values count; elsewhere other methods do nothing.
    The constructor raises EsmonError, on every rank, if the folder cannot be written or another job is
    running in it. Once training runs, no disk error ends it.

    Parameters
    ----------
    metric, mode
        What picks the best weights. Default: the rule's, else what a monitor would pick from the first
        evaluation.
    rule
        Stop, or cut the rate, by this rule too. Without one, only requests from outside act.
    resume, step
        Carry on with the run in `logdir`: its best weights stay the ones to beat. `step` is the last step
        that the job's checkpoint had done, or None if it has none. The checkpoint need hold nothing else for
        the keeper: patience comes from the log, and cuts from the card. Without `resume`, earlier best
        weights are renamed to `<filename>.old`.
    on_cut
        Called on every rank with the product of all the factors, whenever that changes, and by the
        constructor if the run resumes with its rate cut. Without it, no cut is taken up.
    defer_signals
        SIGTERM, SIGHUP and a first Ctrl-C, on any rank, only make `should_stop` true and set `interruption`.
        The job then saves what it needs to resume, and calls `leave_if_interrupted`. A sequence names the
        signals to defer. By default they raise at once.

    Attributes
    ----------
    step, best, lr_scale, request, interruption
        The same on every rank. `request` is the stop being honoured. A rate that the job logs should be
        its own times `lr_scale`.
    checkpoint
        After `restore`: the file with the best weights, or None if there are none or the disk refused them.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        weights: Weights,
        *,
        metric: str | None = None,
        mode: Mode | None = None,
        rule: Rule | None = None,
        planned_steps: int | None = None,
        resume: bool = False,
        step: int | None = None,
        ranks: Ranks = ALONE,
        on_cut: Callable[[float], object] | None = None,
        defer_signals: bool | Sequence[int] = False,
    ) -> None:
        if rule and rule.on_plateau == "cut-lr" and not on_cut:
            raise EsmonError("this job cannot cut its learning rate")
        metric, mode = _judged(metric, mode, rule)
        step = step if resume else None
        self.logdir, self.step = Path(logdir).absolute(), step or 0
        self.checkpoint: Path | None = None
        self._weights, self._ranks, self._planned_steps = weights, ranks, planned_steps
        self._desk: Desk | None = None
        self._is_closed = False

        def open_desk() -> tuple[Best | None, float]:
            self._desk = Desk(self.logdir, weights, metric, mode, rule, planned_steps, resume, step)
            return self._desk.best, self._desk.job.applied_scale

        self.best, scale = on_first(ranks, open_desk)
        self._signals = signals.Deferred(signals.ENDING if defer_signals is True else defer_signals or ())
        self._accord = Accord(ranks, self.job, on_cut)
        self._accord.take_up(scale)

    @property
    def request(self) -> Request | None:
        return self._accord.request

    @property
    def interruption(self) -> BaseException | None:
        return self._accord.interruption

    @property
    def lr_scale(self) -> float:
        return self._accord.lr_scale

    @property
    def job(self) -> Job | None:
        """Rank 0's job, which has the card and the receipt."""
        return self._desk.job if self._desk else None

    def log(self, step: int, values: Mapping[str, float]) -> None:
        """Append `values` to the log: flushed at once, or as soon as a new best before them is on disk."""
        self.step = step
        if self._desk:
            self._desk.log(step, values)

    def evaluated(self, step: int, values: Mapping[str, float]) -> bool:
        """Log an evaluation of the weights that the model holds now; return whether it is the new best.

        A new best is copied to the host, and written by another thread. The ranks agree here too, so a stop
        or a cut by the job's own rule is in force on return.
        """
        self.step, before, desk = step, self.best, self._desk
        self.best = on_first(self._ranks, lambda: desk.evaluated(step, values) if desk else None)
        self._agree()
        return self.best != before

    def should_stop(self, step: int | None = None) -> bool:
        """Whether to leave the loop; also takes up rate cuts. Once true, it stays true.

        Call it after every step. Many ranks agree about four times a second, on the host, and only count
        in between.
        """
        if step is not None:
            self.step = step
        if not self.is_stopping and self._accord.is_due():
            self._agree()
        return self.is_stopping

    @property
    def is_stopping(self) -> bool:
        """What the ranks last agreed. Unlike `should_stop`, any rank may ask at any time."""
        return self.request is not None or self.interruption is not None

    def leave_if_interrupted(self) -> None:
        """Close, and raise `interruption`, if there is one. Then it is a collective."""
        if self.interruption:
            on_first(self._ranks, self.wait)  # torchrun kills all ranks once one has left
            self.close()
            raise self.interruption

    def pin(self) -> None:
        """Copy the weights now for the next `evaluated`, if they may change as the validation ends."""
        if self._desk:
            self._desk.pin()

    def offer(self, step: int, value: float) -> None:
        """The model holds weights that scored `value` at `step`, before this keeper's time. A collective."""
        if (desk := self._desk) and (card := desk.job.card).metric and card.mode:
            desk.offer(Best(card.metric, card.mode, step, as_logged(value)))
        self.best = self._ranks.share(desk.best if desk else None)

    def prefer(self, metric: str, mode: Mode) -> None:
        """Keep the best by `metric`, unless one is already in force."""
        if self._desk:
            self._desk.prefer(metric, mode)

    def shield(self, is_shielded: bool) -> None:
        """While shielded, as through a least number of epochs, only a person can stop the job."""
        if self._desk:
            self._desk.job.shielded = is_shielded

    def save(self, filename: str, content: Content) -> None:
        """Replace a file of the run atomically, off the training thread and after the best and the log.

        `content` must not refer to anything that training goes on to change. If the disk is slower than
        the job, only the newest content is written. If it refuses, there is a warning and the old file stays.
        """
        if self._desk:
            self._desk.scribe.save(filename, content)

    def wait(self) -> None:
        """Block until everything logged and saved has gone to the disk. `restore` and `close` do so too."""
        if self._desk:
            self._desk.scribe.wait()

    def restore(self) -> Best | None:
        """Put the best weights back into every rank's model. None: there are none, or they no longer fit."""
        desk = self._desk
        name = on_first(self._ranks, lambda: desk.checkpoint() if desk else None)
        self.checkpoint = self.logdir / name if name else None
        if not self.best:
            return None
        try:
            self._weights.restore(desk.snapshot if desk else None)
        except Misfit as misfit:
            message = "esmon: not restored: the model has changed since the best weights in %s: %s"
            logging.getLogger("esmon").warning(message, self.checkpoint, misfit)
            return None
        if desk:
            desk.job.restored(self.best.step, self.best.value)
        return self.best

    def revalidated(self, values: Mapping[str, float]) -> None:
        """Record, for the receipt, whether validating the restored weights gave the best value again."""
        if self._desk and (best := self.best):
            value = self._desk.value_in(values)
            matched = math.isclose(value, best.value, rel_tol=MATCH_RELATIVE, abs_tol=MATCH_ABSOLUTE)
            self._desk.job.revalidated(value, matched)
            if not matched:
                message = "esmon: the restored weights give %s %.6g, but gave %.6g at step %d"
                logging.getLogger("esmon").warning(message, best.metric, value, best.value, best.step)

    def tested(self, scores: Mapping[str, float]) -> None:
        """Record, for the receipt, the test-set scores of the restored weights."""
        if self._desk:
            self._desk.job.tested(scores)

    def close(self, error: BaseException | None = None) -> None:
        """Finish writing, and leave the receipt. Not a collective, so one rank may fail alone."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            if self._desk:
                with deaths_ignored():
                    self._desk.close(self._cause_of_end(error))
        finally:
            self._signals.release()
        if self._signals.received and not (error or self.interruption):
            raise self._signals.received  # it came while the job wound up, and must still end the process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _cause_of_end(self, error: BaseException | None) -> BaseException | None:
        if error:  # Slurm signals a loader's workers too, and their death is no fault
            return self.interruption or self._signals.received or error
        is_cut_short = not self.request and self.step < (self._planned_steps or 0)
        return self.interruption or (self._signals.overheard if is_cut_short else None)

    def _agree(self) -> None:
        self._accord.meet(self.step, self._signals.received)


def _judged(metric: str | None, mode: Mode | None, rule: Rule | None) -> tuple[str | None, Mode | None]:
    if not rule:
        return metric, mode
    if len({metric, rule.metric} - {None}) > 1 or len({mode, rule.mode} - {None}) > 1:
        raise EsmonError("metric and mode must agree with the rule's")
    return metric or rule.metric, mode or rule.mode
