"""A job's side of the stop protocol. Importing it loads next to nothing; opening a job loads the rest."""

from time import monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Mapping
    from typing import Self

    from esmon.control.messages import Card, Receipt, Request
    from esmon.settings import Mode

LOOK_SECONDS = 0.02  # between looks at a local disk; calls in between only read the clock
SPARE_LOOKS = 20  # not taken earlier, and so free to take at once


class Job:
    """Makes any training loop stoppable. Open it before the loop logs anything::

        with esmon.Job("runs/a") as job:
            for step in range(steps):
                ...
                if job.should_stop():
                    break

    Parameters
    ----------
    logdir
        The folder that holds the job's logs.
    resume
        The job carries on from a checkpoint, so a stop that was asked of it earlier still applies.
    step
        The step from which it carries on.
    metric, mode
        The series by which the job picks its best weights, and whether "min" or "max" is best.
    planned_steps
        How long it means to run.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        resume: bool = False,
        *,
        step: int | None = None,
        metric: str | None = None,
        mode: Mode | None = None,
        planned_steps: int | None = None,
    ) -> None:
        from esmon.control.attempt import Attempt

        self.step = step  # the latest step that the job has told of
        self.request: Request | None = None  # the request that it is honouring
        self.shielded = False  # while true, an automatic request is left waiting
        self._attempt = Attempt(
            logdir, resume, _plain(step), metric=metric, mode=mode, planned_steps=_plain(planned_steps)
        )
        self.logdir = self._attempt.logdir
        self.applied_scale = self.card.cuts[-1][1] if self.card.cuts else 1.0
        self._improvement: tuple[int, float | None] | None = None  # the latest best's step and value
        self._next_look = self._next_cut_look = 0.0

    @property
    def card(self) -> Card:
        return self._attempt.card

    @property
    def receipt(self) -> Receipt:
        return self._attempt.receipt

    def should_stop(self, step: int | None = None) -> bool:
        """Whether to leave the loop. Cheap enough for every step; once true, it stays true."""
        if step is not None:
            self.step = step
        if self.request is None and monotonic() >= self._next_look:
            if request := self._attempt.asked_stop():
                self._answer(request)
            self._next_look = self._after(self._next_look)
        return self.request is not None

    def lr_scale(self, step: int | None = None) -> float:
        """What to multiply the job's own learning rate by from now on. Cheap enough for every step.

        Calling this is the promise to apply it: a new cut is recorded as made after `step`.
        """
        if step is not None:
            self.step = step
        if monotonic() >= self._next_cut_look:
            if asked := self._attempt.asked_cut():
                self.cut(asked.scale, step=asked.step if self.step is None else None)
            self._next_cut_look = self._after(self._next_cut_look)
        return self.applied_scale

    def cut(
        self, scale: float, rule: str | None = None, evidence: str | None = None, step: int | None = None
    ) -> None:
        """Record that the job runs at `scale` times its own rate from now on. The factor only ever falls."""
        if scale < self.applied_scale:
            step, self.applied_scale = int((self.step or 0) if step is None else step), float(scale)
            self._attempt.announce(cuts=(*self.card.cuts, (step, self.applied_scale)))
            self._attempt.note("applied", step, rule=rule, evidence=evidence, scale=self.applied_scale)

    def declare(self, metric: str, mode: Mode) -> None:
        """Name the judged metric, for a job that could not at its start."""
        self._attempt.record(metric=metric)
        self._attempt.announce(metric=metric, mode=mode)

    def improved(self, step: int, value: float | None = None) -> None:
        """Tell of a new best, so that an automatic stop decided on older logs is declined.

        With `value`, a gain that is too small for the monitor's rule declines nothing.
        """
        self._improvement = (step, None if value is None else float(value))

    def stop(self, request: Request, rule: str | None = None) -> None:
        """Honour `request`, which may be the job's own: `should_stop` is true from now on."""
        if self.request is None:
            self.request = request
            self._attempt.announce(stopping=True)
            self._attempt.note("seen", self._last_step(), rule=rule, evidence=request.reason)

    def saved(self, checkpoint: str | None) -> None:
        """Name, for the receipt, the file that holds the best weights, relative to `logdir`."""
        self._attempt.record(checkpoint=None if checkpoint is None else str(checkpoint))

    def restored(self, step: int, value: float) -> None:
        """Record, for the receipt, that the model holds the weights of `step` again."""
        self._attempt.record(restored_step=int(step), restored_value=float(value))

    def revalidated(self, value: float, matched: bool) -> None:
        """Record, for the receipt, what the restored weights scored when they were validated again."""
        self._attempt.record(revalidated_value=float(value), restore_matched=bool(matched))

    def tested(self, scores: Mapping[str, float]) -> None:
        """Record, for the receipt, the test-set scores of the restored weights."""
        self._attempt.record(test={name: float(score) for name, score in scores.items()})

    def close(self, error: BaseException | None = None) -> None:
        """Leave the receipt. `error` is what ended the job, if anything did."""
        self._attempt.close(error, self.request, self._last_step())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _after(self, look: float) -> float:
        interval = LOOK_SECONDS * self._attempt.slowness
        return max(look, monotonic() - SPARE_LOOKS * interval) + interval

    def _answer(self, request: Request) -> None:
        if (step := self._improved_since(request)) is not None:
            self._attempt.note("declined", request.stop_step, evidence=f"improved at step {step}")
            self._attempt.discard(request)
        elif not (self.shielded and request.automatic):
            self.stop(request)

    def _improved_since(self, request: Request) -> int | None:
        """The step of an improvement that the maker of an automatic request had not seen."""
        if not request.automatic or request.stop_step is None or self._improvement is None:
            return None
        (step, value), target, card = self._improvement, request.target, self.card
        if step <= request.stop_step:
            return None
        is_same_metric = None in (request.metric, card.metric) or request.metric == card.metric
        if value is None or target is None or card.mode is None or not is_same_metric:
            return step
        return step if (value <= target if card.mode == "min" else value >= target) else None

    def _last_step(self) -> int | None:
        return self.request.stop_step if self.step is None and self.request else _plain(self.step)


def _plain(step: int | None) -> int | None:
    """JSON takes no numpy or torch integer."""
    return None if step is None else int(step)
