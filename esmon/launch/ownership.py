"""Which runs in the folder are the launched job's. It must never be ended for another job's plateau."""

import os
from dataclasses import dataclass
from pathlib import Path

from esmon.control.mailbox import Mail, Mailbox
from esmon.control.messages import Card
from esmon.launch.family import Family
from esmon.monitor.snapshot import RunSnapshot, Snapshot


@dataclass(frozen=True)
class Earlier:
    """A run as it stood before the launch."""

    mail: Mail
    progress: int = 0
    restarts: int = 0


class Ownership:
    def __init__(self, logdir: Path) -> None:
        self._logdir = logdir
        self._earlier: dict[Path, Earlier] = {}
        self._renewed: set[Path] = set()
        self._surveyed: dict[Path, object] = {}
        self._proven: set[Path] = set()
        self._foreign: set[Path] = set()
        self._is_found = False  # a run that can be judged is proven to be the job's

    def begin(self, before_launch: Snapshot) -> None:
        self._earlier = {self._logdir: Earlier(Mailbox(self._logdir).read())}  # a job may die before it logs
        for run in before_launch.runs:
            self._earlier[run.run.path] = Earlier(run.mail, run.run.progress, len(run.run.restarts))

    def earlier(self, run: RunSnapshot) -> Earlier | None:
        return self._earlier.get(run.run.path)

    def fresh_card(self, run: RunSnapshot) -> Card | None:
        """Its card, if that is of a job that started after the launch."""
        card, earlier = run.mail.card, self.earlier(run)
        old = earlier.mail.card if earlier else None
        return None if card and old and (old.attempt, old.started) == (card.attempt, card.started) else card

    def owns(self, run: RunSnapshot) -> bool:
        """Proven; or else, while no other is, begun since the launch and with no other job's card."""
        path = run.run.path
        if path in self._proven or path in self._foreign:
            return path in self._proven
        if run.mail.card and self._surveyed.get(path) != _identity(run):
            return False
        is_new = path in self._renewed or path not in self._earlier
        return path == self._logdir or (is_new and not self._is_found)

    def survey(self, runs: tuple[RunSnapshot, ...], family: Family) -> None:
        """Look for proof, for each run that has come to life: its card's process, or its open files."""
        for run in runs:
            if (earlier := self.earlier(run)) and _is_renewed(earlier, run):
                self._renewed.add(run.run.path)
        news = [run for run in runs if self._is_news(run)]
        if not news:
            return
        pids, files = {process.pid for process in family.members()}, set(family.written_files())
        homes = {run.run.path.resolve(): run.run.path for run in runs if run.alive}
        written = {_home_of(file, homes) for file in files if _is_log(file)}
        for run in news:
            path = run.run.path
            is_ours = path in written or self._card_is_ours(run, pids)
            self._foreign.discard(path)
            if is_ours:
                self._proven.add(path)
                self._is_found |= run.verdict.metric is not None
            elif is_ours is False and path != self._logdir and path not in self._proven:
                self._foreign.add(path)
            self._surveyed[path] = _identity(run)

    def _card_is_ours(self, run: RunSnapshot, pids: set[int]) -> bool | None:
        """None if it does not tell: there is none, or it may be of ours on another host or in a container."""
        if not (card := run.mail.card):
            return None
        if not self.fresh_card(run):
            return None if run.mail.receipt else False
        is_here, allocation = card.host == os.uname().nodename, os.environ.get("SLURM_JOB_ID")
        if is_here and card.pid in pids:
            return True
        if card.slurm_job:  # srun's tasks descend from Slurm's daemon
            return False if allocation and card.slurm_job != allocation else None
        return False if is_here else None

    def _is_news(self, run: RunSnapshot) -> bool:
        is_candidate = run.alive or self.fresh_card(run) or run.run.path == self._logdir
        return bool(is_candidate) and self._surveyed.get(run.run.path) != _identity(run)


def _identity(run: RunSnapshot) -> object:
    card = run.mail.card
    return card and (card.attempt, card.started), run.alive, run.verdict.metric


def _is_renewed(earlier: Earlier, run: RunSnapshot) -> bool:
    log = run.run
    goes_on = earlier.mail.receipt and log.progress > earlier.progress
    return bool(goes_on) or log.progress < earlier.progress or len(log.restarts) > earlier.restarts


def _is_log(file: Path) -> bool:
    return "tfevents" in file.name or file.suffix in (".csv", ".tsv", ".jsonl")


def _home_of(file: Path, homes: dict[Path, Path]) -> Path | None:
    """The innermost run that holds `file`."""
    return next((homes[path] for path in (file, *file.parents) if path in homes), None)
