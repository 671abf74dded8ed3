"""Back-tests many settings on old runs, and picks the one that saves most at a bearable loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from esmon.control.mailbox import Mail
from esmon.errors import EsmonError
from esmon.judge.backtest import Untestable, backtest
from esmon.logs.discovery import Progress
from esmon.monitor.audit import for_each_run
from esmon.monitor.declared import declared_by
from esmon.series import Floats, Problem, Run
from esmon.settings import Delta, Override, Rule

PATIENCES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 200, 500)
DELTAS = (Delta(0), *(Delta(share, relative=True) for share in (0.0001, 0.001, 0.003, 0.01)))
HARM = 0.02  # a regret above this harms a run
LEAST_RUNS = 10


@dataclass(frozen=True)
class Trial:
    """One setting's record over all the runs, each of which weighs the same."""

    rule: Rule
    saved: float  # the mean share of evaluations that would not have run
    regret: float  # how far the best up to the stop falls short of the whole run's, relatively, on average
    worst: float
    harmed: float  # the share of runs


@dataclass(frozen=True)
class Calibration:
    runs: int
    max_regret: float
    trials: tuple[Trial, ...]  # `auto` first
    best: Trial | None  # saves most within `max_regret`; None if none that is within it saves anything
    unseen_regret: float  # of making that choice without each run in turn, and applying it to that run
    cut_short: int  # runs that were stopped early, and so hide what they might have reached
    skipped: tuple[tuple[str, str], ...]  # a run's name, and why
    problems: tuple[Problem, ...]

    @property
    def is_enough(self) -> bool:
        return self.runs >= LEAST_RUNS

    @property
    def frontier(self) -> list[Trial]:
        """The trials that no other beats on both counts, the most cautious first."""
        kept: list[Trial] = []
        for trial in sorted(self.trials, key=lambda trial: (trial.regret, -trial.saved)):
            if trial.saved > (kept[-1].saved if kept else 0):
                kept.append(trial)
        return kept


def calibrate(
    paths: Sequence[Path],
    rule: Rule,
    overrides: tuple[Override, ...],
    max_regret: float,
    tell: Progress | None = None,
) -> Calibration:
    """The rule's own patience and δ join those that are tried."""
    # Of settings that tie, the first is picked, so the most patient come first.
    patiences = sorted({*PATIENCES, *([] if rule.patience == "auto" else [rule.patience])}, reverse=True)
    deltas = list(dict.fromkeys([*DELTAS, *([rule.min_delta] if isinstance(rule.min_delta, Delta) else [])]))
    rules = [replace(rule, patience="auto", min_delta=None, like=None)]
    rules += [replace(rule, patience=p, min_delta=d if d.amount else None) for d in deltas for p in patiences]

    def tested(run: Run, rule: Rule, mail: Mail) -> tuple[str, object, bool]:
        try:
            outcome = backtest(run, rule, declared_by(mail), patiences, deltas)
        except Untestable as why:
            return run.name, str(why), False
        return run.name, outcome, bool(mail.receipt and mail.receipt.state == "stopped")

    results, problems = for_each_run(paths, rule, overrides, tested, tell)
    outcomes = [outcome for _, outcome, _ in results if not isinstance(outcome, str)]
    skipped = [(name, why) for name, why, _ in results if isinstance(why, str)]
    if not outcomes:
        raise EsmonError(f"too few runs to tell: none can be back-tested ({': '.join(skipped[0])})")

    regret, saved = np.array(outcomes).transpose(1, 0, 2)
    figures = np.array([saved.mean(0), regret.mean(0), regret.max(0), (regret > HARM).mean(0)]).T.tolist()
    trials = tuple(Trial(each, *row) for each, row in zip(rules, figures, strict=True))
    chosen = _choose(regret.mean(0), saved.mean(0), max_regret)
    others = max(1, len(outcomes) - 1)
    without = (
        _choose(r, s, max_regret)
        for r, s in zip((regret.sum(0) - regret) / others, (saved.sum(0) - saved) / others, strict=True)
    )
    unseen = [0 if pick is None else own[pick] for own, pick in zip(regret, without, strict=True)]
    return Calibration(
        len(outcomes),
        max_regret,
        trials,
        None if chosen is None else trials[chosen],
        float(np.mean(unseen)),
        sum(was_stopped for _, _, was_stopped in results),
        tuple(skipped),
        tuple(problems),
    )


def _choose(regret: Floats, saved: Floats, max_regret: float) -> int | None:
    allowed = np.where(regret <= max_regret, saved, 0)
    return int(np.lexsort((regret, -allowed))[0]) if allowed.any() else None
