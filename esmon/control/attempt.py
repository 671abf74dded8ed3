"""The files that a job keeps about itself, from its start to its receipt."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from esmon.control import signals
from esmon.control.mailbox import LR_SCALE, RECEIPT, Mailbox
from esmon.control.messages import Card, Cut, Cuts, Ending, Entry, Receipt, Request
from esmon.control.troubles import Troubles

HEARTBEAT_SECONDS = 1.0
LOCAL_OPEN_SECONDS = 10e-6  # opening a folder takes less on a local disk, and far more on a file server
MOST_SLOWNESS = 50


class Attempt:
    """Takes the folder over, and beats until `close`. `declared` goes on the card. No disk error escapes."""

    def __init__(
        self, logdir: str | os.PathLike[str], resume: bool, step: int | None, **declared: Any
    ) -> None:
        started = time.time()
        self.logdir = Path(logdir).absolute()  # the job may change directory later
        self._troubles = Troubles(self.logdir)
        self.slowness = 1.0  # how many times less often than on a local disk to trouble this one
        with self._troubles.survived("create the run's folder"):
            with suppress(FileExistsError):
                self.logdir.mkdir(parents=True)
            self.slowness = _slowness(self.logdir)
        self._mailbox = Mailbox(self.logdir)
        self._spent: Request | None = None  # stale or declined: ignored, should STOP resist removal
        self._closed, self._card_lock = threading.Event(), threading.Lock()
        self._beat_seconds = HEARTBEAT_SECONDS * max(1, round(self.slowness / 10))

        attempt, patience_from, cuts = self._take_over(resume, step)
        self.receipt = Receipt(attempt, metric=declared["metric"])
        self.card = Card(
            attempt,
            started,
            heartbeat_seconds=self._beat_seconds,
            host=os.uname().nodename,
            pid=os.getpid(),
            slurm_job=os.environ.get("SLURM_JOB_ID"),
            patience_from=patience_from,
            cuts=cuts,
            **declared,
        )
        # The card first: until it is written, the old receipt is the only record of an honoured stop.
        self.announce()
        with self._troubles.survived("remove the old receipt"):
            self._mailbox.remove(RECEIPT)
        self.note("started", step, evidence="resumed" if resume else None)
        self._heart = threading.Thread(target=self._keep_beating, name="esmon heartbeat", daemon=True)
        self._heart.start()
        self._signals = signals.Raising()

    def announce(self, **changes: Any) -> None:
        """Write the card, with one more beat."""
        with self._card_lock, self._troubles.survived("write the job's card"):
            self.card = replace(self.card, heartbeat=self.card.heartbeat + 1, **changes)
            self._mailbox.write_card(self.card)

    def record(self, **changes: Any) -> None:
        """Change the receipt that `close` will write."""
        self.receipt = replace(self.receipt, **changes)

    def note(self, event: str, step: int | None, **details: Any) -> None:
        self._mailbox.note(Entry(event, attempt=self.card.attempt, step=step, **details))

    def asked_stop(self) -> Request | None:
        with self._troubles.survived("read STOP"):
            request = self._mailbox.read_request()
            if request is None:
                self._spent = None
            elif request != self._spent and request.attempt in (None, self.card.attempt):
                return request
        return None

    def asked_cut(self) -> Cut | None:
        with self._troubles.survived("read lr_scale", (OSError, ValueError)):
            cut = self._mailbox.read_cut()
            if cut and cut.attempt in (None, self.card.attempt):
                return cut
        return None

    def discard(self, request: Request) -> None:
        self._spent = request
        with self._troubles.survived("remove STOP"):
            self._mailbox.withdraw(request)
            self._spent = None

    def close(self, error: BaseException | None, request: Request | None, last_step: int | None) -> None:
        if self._closed.is_set() or os.getpid() != self.card.pid:  # a forked worker is not the job
            return
        signals.hold()
        self._closed.set()
        self._heart.join()
        state, reason = _ending(error, request)
        self.record(state=state, reason=reason, last_step=last_step)
        with self._troubles.survived("write the receipt"):
            self._mailbox.write_receipt(self.receipt)
            # A job that was cut short leaves STOP for the process that resumes it.
            if state in ("stopped", "finished"):
                with self._troubles.survived("remove STOP"):
                    self._mailbox.remove_request()
        self.note(state, last_step, evidence=reason)
        self._signals.close(is_exiting=state == "interrupted")

    def _take_over(self, resume: bool, step: int | None) -> tuple[str, int | None, Cuts]:
        """Clear what is stale. Return this attempt's id, the step from which patience counts, its cuts."""
        mail = self._mailbox.read()
        attempt, patience_from = os.urandom(8).hex(), None
        if resume and mail.receipt and mail.receipt.state == "stopped":
            patience_from = mail.receipt.last_step if step is None else step
        elif resume and mail.card and mail.card.attempt:
            attempt, patience_from = mail.card.attempt, mail.card.patience_from
        with self._troubles.survived("read STOP"):
            request = self._mailbox.read_request()
            if request and not (resume and request.attempt in (None, attempt)):
                self.discard(request)
        if not resume:
            with self._troubles.survived("remove the old lr_scale"):
                self._mailbox.remove(LR_SCALE)
            return attempt, None, ()
        # A cut made after the checkpoint is forgotten. One that was asked for is taken up again.
        cuts = (cut for cut in mail.cuts if 0 < cut[1] < 1 and (step is None or cut[0] <= step))
        return attempt, patience_from, tuple(cuts)

    def _keep_beating(self) -> None:
        while not self._closed.wait(self._beat_seconds):
            self.announce()


def _ending(error: BaseException | None, request: Request | None) -> tuple[Ending, str | None]:
    if isinstance(error, KeyboardInterrupt | signals.Signalled):
        return "interrupted", error.name if isinstance(error, signals.Signalled) else "SIGINT"
    if error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "failed", f"{type(error).__name__}: {error}"[:200]
    return ("stopped", request.reason) if request else ("finished", None)


def _slowness(folder: Path) -> float:
    """By the quickest of a few tries, since a busy machine delays some."""
    quickest = float("inf")
    for _ in range(8):
        began = time.perf_counter()
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        quickest = min(quickest, time.perf_counter() - began)
    return min(max(quickest / LOCAL_OPEN_SECONDS, 1), MOST_SLOWNESS)
