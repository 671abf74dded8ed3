"""Judges logs once, as they stand."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from esmon.control.mailbox import Mailbox
from esmon.errors import EsmonError
from esmon.judge.roles import find_series, no_such_series
from esmon.logs.library import Library
from esmon.monitor.account import Account, Effort, account_of
from esmon.series import Problem, Run
from esmon.settings import Override, Rule, rule_for

Tell = Callable[[str, int, int], None]  # what is being done, how much of it, and out of how much
READING_SECONDS = 0.3  # between two reports of progress


@dataclass(frozen=True)
class Audit:
    paths: tuple[Path, ...]
    rule: Rule
    overrides: tuple[Override, ...]
    accounts: tuple[Account, ...]
    problems: tuple[Problem, ...]

    @property
    def spent(self) -> Effort:
        return _total([account.spent for account in self.accounts])

    @property
    def saved(self) -> Effort:
        return _total([account.saved for account in self.accounts])

    @property
    def stopped(self) -> int:
        return sum(account.verdict.stop is not None for account in self.accounts)

    @property
    def regrets(self) -> list[float]:
        """What stopping gave up, as a share, in each run that improved later."""
        return [account.gave_up.share for account in self.accounts if account.gave_up]

    @property
    def last_losses(self) -> list[float]:
        """What the last weights lose, as a share, in each run where they lose anything."""
        return [loss.share for account in self.accounts if (loss := account.last_loses) and loss.share]


def read(paths: Sequence[Path], tell: Tell | None = None) -> Library:
    """Raises EsmonError unless there is at least one run."""
    library = Library(paths, once=True)
    began = time.monotonic()
    library.refresh(seconds=READING_SECONDS if tell else None)
    while tell and (loading := library.loading):
        tell("reading file", *loading)
        # Each pause regroups all the files so far, so pauses get rarer.
        library.refresh((), max(READING_SECONDS, (time.monotonic() - began) / 4))
    if not library.runs:
        causes = library.problems or library.passed_over
        cause = f"{causes[0].path}: {causes[0].message}" if causes else "no event file or table has any point"
        raise EsmonError(f"no readable log in {', '.join(map(str, paths))} ({cause})")
    return library


def audit(
    paths: Sequence[Path],
    rule: Rule,
    overrides: tuple[Override, ...] = (),
    *,
    sketch: bool = False,
    tell: Tell | None = None,
) -> Audit:
    library = read(paths, tell)
    check_metric(rule, library.runs.values())
    accounts, problems = [], library.problems
    for done, (name, run) in enumerate(library.runs.items()):
        if tell:
            tell("judging run", done, len(library.runs))
        mail = Mailbox(run.path).read()
        accounts.append(
            account_of(run, rule_for(name, rule, overrides), mail, library.files_of(name), sketch)
        )
        problems += [Problem(*problem) for problem in mail.problems]
    return Audit(tuple(paths), rule, overrides, tuple(accounts), tuple(problems))


def check_metric(rule: Rule, runs: Collection[Run]) -> None:
    """A metric that no run has is a slip of the user's, and not a fault of each run."""
    if rule.metric and not any(find_series(run, rule.metric) for run in runs):
        names = dict.fromkeys(name for run in runs for name in run.series)
        raise EsmonError(no_such_series(rule.metric, list(names)))


def _total(efforts: list[Effort]) -> Effort:
    seconds = [effort.seconds for effort in efforts if effort.seconds is not None]
    return Effort(sum(effort.steps for effort in efforts), sum(seconds) if seconds else None)
