"""Judges logs once, as they stand."""

from collections.abc import Collection, Sequence
from pathlib import Path

from esmon.control.mailbox import Mailbox
from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.judge.roles import find_series, no_such_series
from esmon.logs.library import Library
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.monitor.state import declared_by, describe
from esmon.series import Problem, Run
from esmon.settings import Override, Rule, rule_for


def read(paths: Sequence[Path]) -> Library:
    """Raises EsmonError unless there is at least one run."""
    library = Library(paths, once=True)
    library.refresh()
    if not library.runs:
        causes = library.problems or library.passed_over
        cause = f"{causes[0].path}: {causes[0].message}" if causes else "no event file or table has any point"
        raise EsmonError(f"no readable log in {', '.join(map(str, paths))} ({cause})")
    return library


def audit(paths: Sequence[Path], rule: Rule, overrides: tuple[Override, ...] = ()) -> Snapshot:
    library = read(paths)
    check_metric(rule, library.runs.values())
    runs, problems = [], library.problems
    for run in library.runs.values():
        mail = Mailbox(run.path).read()
        own_rule = rule_for(run.name, rule, overrides)
        verdict = judge(run, own_rule, declared_by(mail))
        runs.append(RunSnapshot(run, own_rule, verdict, mail, False, *describe(verdict, mail, alive=False)))
        problems += [Problem(*problem) for problem in mail.problems]
    return Snapshot(tuple(runs), tuple(problems))


def check_metric(rule: Rule, runs: Collection[Run]) -> None:
    """A metric that no run has is a slip of the user's, and not a fault of each run."""
    if rule.metric and not any(find_series(run, rule.metric) for run in runs):
        names = dict.fromkeys(name for run in runs for name in run.series)
        raise EsmonError(no_such_series(rule.metric, list(names)))
