"""A job's side of the stop protocol."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Self

from esmon.control import signals
from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card, Cuts, Ending, Entry, Receipt, Request
from esmon.control.troubles import Troubles
from esmon.settings import Mode

HEARTBEAT_SECONDS = 1.0
LOOK_SECONDS = 0.02  # between looks for STOP; calls in between only read the clock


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
        started = time.time()
        self.logdir = Path(logdir).absolute()  # the job may change directory later
        self.step = step  # the latest step that the job has told of
        self.request: Request | None = None  # the request that it is honouring
        self._troubles = Troubles(self.logdir)
        with self._troubles.survived("create the run's folder"), suppress(FileExistsError):
            self.logdir.mkdir(parents=True)
        self._mailbox = Mailbox(self.logdir)
        self._improvement: tuple[int, float | None] | None = None  # the latest best's step and value
        self._spent: Request | None = None  # stale or declined: ignored, should STOP resist removal
        self._next_look = self._next_cut_look = 0.0
        self._closed = threading.Event()
        self._card_lock = threading.Lock()

        attempt, patience_from, self._cuts = self._take_over(resume)
        self.receipt = Receipt(attempt, metric=metric)
        self.card = Card(
            attempt,
            started,
            heartbeat_seconds=HEARTBEAT_SECONDS,
            host=os.uname().nodename,
            pid=os.getpid(),
            slurm_job=os.environ.get("SLURM_JOB_ID"),
            metric=metric,
            mode=mode,
            planned_steps=None if planned_steps is None else int(planned_steps),
            patience_from=patience_from,
        )
        # The card first: until it is written, the old receipt is the only record of an honoured stop.
        self._beat()
        with self._troubles.survived("remove the old receipt"):
            self._mailbox.remove_receipt()
        self._note("started", step, "resumed" if resume else None)
        self._heart = threading.Thread(target=self._keep_beating, name="esmon heartbeat", daemon=True)
        self._heart.start()
        self._caught = signals.catch()

    def should_stop(self, step: int | None = None) -> bool:
        """Whether to leave the loop. Cheap enough for every step; once true, it stays true."""
        if step is not None:
            self.step = step
        if self.request is None and monotonic() >= self._next_look:
            with self._troubles.survived("read or remove STOP"):
                self._answer(self._mailbox.read_request())
            self._next_look = monotonic() + LOOK_SECONDS
        return self.request is not None

    def lr_scale(self, step: int | None = None) -> float:
        """What to multiply the job's own learning rate by from now on. Cheap enough for every step.

        Calling this is the promise to apply it: a new cut is recorded as made after `step`.
        """
        if step is not None:
            self.step = step
        if monotonic() >= self._next_cut_look:
            with self._troubles.survived("read lr_scale", (OSError, ValueError)):
                asked = self._mailbox.read_cut()
                if asked and asked.attempt in (None, self.card.attempt):
                    self.cut(asked.scale, step=asked.step if self.step is None else self.step)
            self._next_cut_look = monotonic() + LOOK_SECONDS
        return self.applied_scale

    @property
    def applied_scale(self) -> float:
        return self._cuts[-1][1] if self._cuts else 1.0

    def cut(
        self, scale: float, rule: str | None = None, evidence: str | None = None, step: int | None = None
    ) -> None:
        """Record that the job runs at `scale` times its own rate from now on. The factor only ever falls."""
        if scale < self.applied_scale:
            step = int((self.step or 0) if step is None else step)
            self._cuts = (*self._cuts, (step, float(scale)))
            self._beat()
            self._note("applied", step, evidence, rule, float(scale))

    def declare(self, metric: str, mode: Mode) -> None:
        """Name the judged metric, for a job that could not at its start."""
        with self._card_lock:
            self.card = replace(self.card, metric=metric, mode=mode)
        self.receipt = replace(self.receipt, metric=metric)
        self._beat()

    def improved(self, step: int, value: float | None = None) -> None:
        """Tell of a new best, so that an automatic stop decided on older logs is declined.

        With `value`, a gain that is too small for the monitor's rule declines nothing.
        """
        self._improvement = (step, None if value is None else float(value))

    def stop(self, request: Request, rule: str | None = None) -> None:
        """Honour `request`, which may be the job's own: `should_stop` is true from now on."""
        if self.request is None:
            self.request = request
            self._beat()
            self._note("seen", self._last_step(), request.reason, rule)

    def saved(self, checkpoint: str | None) -> None:
        """Name, for the receipt, the file that holds the best weights, relative to `logdir`."""
        self.receipt = replace(self.receipt, checkpoint=None if checkpoint is None else str(checkpoint))

    def restored(self, step: int, value: float) -> None:
        """Record, for the receipt, that the model holds the weights of `step` again."""
        self.receipt = replace(self.receipt, restored_step=int(step), restored_value=float(value))

    def revalidated(self, value: float, matched: bool) -> None:
        """Record, for the receipt, what the restored weights scored when they were validated again."""
        self.receipt = replace(self.receipt, revalidated_value=float(value), restore_matched=bool(matched))

    def tested(self, scores: Mapping[str, float]) -> None:
        """Record, for the receipt, the test-set scores of the restored weights."""
        self.receipt = replace(self.receipt, test={name: float(score) for name, score in scores.items()})

    def close(self, error: BaseException | None = None) -> None:
        """Leave the receipt. `error` is what ended the job, if anything did."""
        if self._closed.is_set() or os.getpid() != self.card.pid:  # a forked worker is not the job
            return
        self._closed.set()
        self._heart.join()
        state, reason = self._ending(error)
        self.receipt = replace(self.receipt, state=state, reason=reason, last_step=self._last_step())
        with self._troubles.survived("write the receipt"):
            self._mailbox.write_receipt(self.receipt)
            # A job that was cut short leaves STOP for the process that resumes it.
            if state in ("stopped", "finished"):
                with self._troubles.survived("read or remove STOP"):
                    self._mailbox.remove_request()
        self._note(state, self.receipt.last_step, reason)
        signals.release(self._caught)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _take_over(self, resume: bool) -> tuple[str, int | None, Cuts]:
        """Clear what is stale. Return this attempt's id, the step from which patience counts, its cuts."""
        mail = self._mailbox.read()
        attempt, patience_from = os.urandom(8).hex(), None
        if resume and mail.receipt and mail.receipt.state == "stopped":
            patience_from = mail.receipt.last_step if self.step is None else int(self.step)
        elif resume and mail.card and mail.card.attempt:
            attempt, patience_from = mail.card.attempt, mail.card.patience_from
        with self._troubles.survived("read or remove STOP"):
            request = self._mailbox.read_request()
            if request and not (resume and request.attempt in (None, attempt)):
                self._discard(request)
        if not resume:
            with self._troubles.survived("remove the old lr_scale"):
                self._mailbox.remove_cut()
            return attempt, None, ()
        # A cut made after the checkpoint is forgotten. One that was asked for is taken up again.
        cuts = (cut for cut in mail.cuts if 0 < cut[1] < 1 and (self.step is None or cut[0] <= self.step))
        return attempt, patience_from, tuple(cuts)

    def _answer(self, request: Request | None) -> None:
        if request is None:
            self._spent = None
        elif request != self._spent and request.attempt in (None, self.card.attempt):
            if (step := self._improved_since(request)) is not None:
                self._note("declined", request.stop_step, f"improved at step {step}")
                self._discard(request)
            else:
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

    def _discard(self, request: Request) -> None:
        self._spent = request
        self._mailbox.withdraw(request)
        self._spent = None

    def _ending(self, error: BaseException | None) -> tuple[Ending, str | None]:
        if isinstance(error, KeyboardInterrupt | signals.Signalled):
            return "interrupted", error.name if isinstance(error, signals.Signalled) else "SIGINT"
        if error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0)):
            return "failed", f"{type(error).__name__}: {error}"[:200]
        return ("stopped", self.request.reason) if self.request else ("finished", None)

    def _last_step(self) -> int | None:
        if self.step is not None:
            return int(self.step)  # JSON takes no numpy or torch integer
        return self.request.stop_step if self.request else None

    def _keep_beating(self) -> None:
        while not self._closed.wait(HEARTBEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        with self._card_lock, self._troubles.survived("write the job's card"):
            stopping = self.request is not None
            self.card = replace(
                self.card, heartbeat=self.card.heartbeat + 1, stopping=stopping, cuts=self._cuts
            )
            self._mailbox.write_card(self.card)

    def _note(
        self,
        event: str,
        step: int | None,
        evidence: str | None,
        rule: str | None = None,
        scale: float | None = None,
    ) -> None:
        step = None if step is None else int(step)
        self._mailbox.note(
            Entry(event, attempt=self.card.attempt, step=step, rule=rule, evidence=evidence, scale=scale)
        )
