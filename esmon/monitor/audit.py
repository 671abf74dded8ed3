"""Judges logs once, as they stand."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from esmon.control.mailbox import Mail, Mailbox
from esmon.errors import EsmonError
from esmon.judge.roles import find_series, no_such_series
from esmon.logs.discovery import Progress
from esmon.logs.survey import survey
from esmon.monitor.account import Account, Effort, account_of
from esmon.series import Problem, Run
from esmon.settings import Override, Rule, rule_for


class Audit(NamedTuple):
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


def audit(
    paths: Sequence[Path],
    rule: Rule,
    overrides: tuple[Override, ...] = (),
    *,
    sketch: bool = False,
    tell: Progress | None = None,
) -> Audit:
    accounts, problems = for_each_run(paths, rule, overrides, partial(account_of, sketch=sketch), tell)
    return Audit(tuple(paths), rule, overrides, tuple(accounts), tuple(problems))


def for_each_run[T](
    paths: Sequence[Path],
    rule: Rule,
    overrides: tuple[Override, ...],
    work: Callable[[Run, Rule, Mail], T],
    tell: Progress | None,
) -> tuple[list[T], list[Problem]]:
    """What `work` makes of each run, under the run's own rule. It may be done in other processes."""

    def worked(run: Run) -> tuple[T, list[Problem], list[str] | None]:
        mail = Mailbox(run.path).read()
        made = work(run, rule_for(run.name, rule, overrides), mail)
        return made, [Problem(*problem) for problem in mail.problems], _names_instead(rule, run)

    results, problems = survey(paths, worked, tell)
    _refuse_unknown(rule, [names for _, _, names in results])
    return [made for made, _, _ in results], problems + [p for _, found, _ in results for p in found]


def check_metric(rule: Rule, runs: Iterable[Run]) -> None:
    _refuse_unknown(rule, [_names_instead(rule, run) for run in runs])


def _names_instead(rule: Rule, run: Run) -> list[str] | None:
    """The run's series, if the metric that was asked for is not among them."""
    return list(run.series) if rule.metric and not find_series(run, rule.metric) else None


def _refuse_unknown(rule: Rule, instead: list[list[str] | None]) -> None:
    """A metric that no run has is a slip of the user's, and not a fault of each run."""
    if rule.metric and None not in instead:
        names = dict.fromkeys(name for names in instead for name in names or ())
        raise EsmonError(no_such_series(rule.metric, list(names)))


def _total(efforts: list[Effort]) -> Effort:
    seconds = [effort.seconds for effort in efforts if effort.seconds is not None]
    return Effort(sum(effort.steps for effort in efforts), sum(seconds) if seconds else None)
