"""The job that has a run's folder now: its mail, its signs of life, and which points are its own."""

import os
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from esmon.control.mailbox import CARD, Mail, Mailbox
from esmon.control.messages import Card, Entry
from esmon.logs.follow import Signature, is_event_file, signature
from esmon.monitor.history import without_job
from esmon.monitor.live.pulse import QUIET_SECONDS, Pulse
from esmon.series import Run, Series

# A log that has shrunk may be half-way through a rewrite, at a point from which the run has since recovered.
SETTLE_SECONDS = 2


class Occupant:
    def __init__(self, run: Run, now: float) -> None:
        self.run = run
        self.mailbox = Mailbox(run.path)
        self.pulse = Pulse(run.path, now)
        self.written = Mail()  # as the files have it; see `mail`
        self.starts = 0  # changes when another process takes the run over
        self._paths = [os.fspath(path) for path in self.mailbox.paths]
        self._private = os.path.dirname(self._paths[-1])
        self._seen: list[Signature | None] | None = None
        self._most_progress = run.progress
        self._shrunk: float | None = None
        self._before_start = run  # the log as it stood when the job's present start was first seen
        self._has_moved = False  # to another host, whose clock did not stamp the earlier points
        self._earlier_entries: frozenset[Entry] = frozenset()
        was_recent = run.modified is not None and time.time() - run.modified < QUIET_SECONDS
        self.benefit_of_doubt_until = now + QUIET_SECONDS if was_recent else now
        self.check_mail(now)

    @property
    def mail(self) -> Mail:
        """Less a card and receipt that were left by an earlier job than the one now logging."""
        mail = self.written
        if self.pulse.outlasts_card and (mail.receipt or (mail.card and mail.card.heartbeat_seconds)):
            return without_job(mail)
        return mail

    @property
    def own_journal(self) -> list[Entry]:
        """With no card to tell attempts apart: less what was noted before the log began again."""
        earlier = frozenset() if self.mail.card else self._earlier_entries
        return [entry for entry in self.written.journal if entry not in earlier]

    def see_log(self, run: Run, now: float, is_news: bool = True) -> None:
        """`is_news` is false while files that were there all along are still being read."""
        old, self.run = self.run, run
        if not is_news:
            self._before_start = run
        elif len(run.restarts) > len(old.restarts):
            self.pulse.restarted(now)
            self.forget_journal()
        if is_news and len(run.files) > len(old.files) and not self._is_known:
            self._before_start = old  # the new file may be another job's
        is_back = run.progress == self._most_progress  # as it was before it was rewritten, or out of reach
        if is_news and run.progress > old.progress and not is_back:
            self.pulse.logged(now)
        if run.progress >= self._most_progress:
            self._most_progress, self._shrunk = run.progress, None
        elif run.progress < old.progress:
            self._shrunk = now

    def forget_journal(self) -> None:
        """The log has begun again."""
        self._earlier_entries = frozenset(self.written.journal)

    def check_mail(self, now: float) -> bool:
        """Return whether any control file changed."""
        self.pulse.check(now)
        # Most runs have no control file, and there may be thousands of them.
        has_any = _exists(self._private) or _exists(self._paths[0])
        seen = [signature(path) for path in self._paths] if has_any else []
        is_first_look, is_same, self._seen = self._seen is None, seen == self._seen, seen
        if is_same and not self.written.problems:  # a read that failed may work the next time
            return False
        old, mail = self.written, self._read() if has_any else Mail()
        self.written = mail
        if (mail.card, mail.receipt) != (old.card, old.receipt):
            self.pulse.wrote(mail.card, mail.receipt is not None, now)
            if mail.receipt:
                self._before_start = self.run
        if mail.card and not is_first_look:
            self._see_card(old.card, mail.card, now)
        return mail != old

    def may_yet_show_life(self, now: float) -> bool:
        """Only ever puts off the findings that are for ended runs, so a clock that is wrong does no harm."""
        if self.pulse.is_awaited:
            return True
        return not self.pulse.is_dead and now < self.benefit_of_doubt_until

    def is_rewritten(self, now: float) -> bool:
        return self._shrunk is not None and now - self._shrunk < SETTLE_SECONDS

    def has_logged(self, series: Series) -> bool:
        """Whether the last current point of `series` was logged since the job last started."""
        card = self.mail.card
        if not self._is_known and _is_one_log(self.run):
            return True  # it tells by itself, through `Series.doubt`
        if card and card.started is not None and not self._has_moved and series.times[-1] >= card.started:
            return True
        # A series gains a prefix when another log joins its run.
        earlier, leaf = self._before_start.series, series.name.rpartition("/")[2]
        values = self.run.series[series.name].values
        namesakes = (earlier[name].values for name in earlier if name.rpartition("/")[2] == leaf)
        return not any(np.array_equal(old, values, equal_nan=True) for old in namesakes)

    @property
    def _is_known(self) -> bool:
        return bool(self.written.card or self.written.receipt)

    def _read(self) -> Mail:
        """A card that cannot be read, as happens on NFS while it is replaced, says what it said before."""
        old, mail = self.written, self.mailbox.read()
        if not old.card or self.mailbox.path_of(CARD) not in dict(mail.problems):
            return mail
        mail = replace(mail, card=old.card, lr_scale=old.lr_scale)
        with suppress(OSError):  # without the card, a request that names its attempt was left out
            if (request := self.mailbox.read_request()) and request.attempt == old.attempt:
                mail = replace(mail, request=request)
        return mail

    def _see_card(self, old: Card | None, card: Card, now: float) -> None:
        if not old or (card.attempt, card.started) != (old.attempt, old.started):
            self._before_start, self._has_moved = self.run, bool(old and old.host != card.host)
            self.starts += 1
            self.pulse.restarted(now)
        if old and card.heartbeat != old.heartbeat:
            self.pulse.beat(now)


def _exists(path: str) -> bool:
    """Several times quicker than `os.path.lexists`, where it does not."""
    return os.access(path, os.F_OK, follow_symlinks=False)


def _is_one_log(run: Run) -> bool:
    """Of several, the one that holds the metric may be an earlier job's, while another shows life."""
    return len(run.files) == 1 or all(is_event_file(path.name) for path in run.files)
