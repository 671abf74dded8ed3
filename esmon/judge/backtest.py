"""What each of many settings would have done to one finished run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from esmon.judge.patience import DIALECTS, runs_out, track
from esmon.judge.rule import judge
from esmon.judge.verdict import Declared
from esmon.series import Floats, Run
from esmon.settings import Delta, Rule

LEAST_EVALUATIONS = 5


class Untestable(Exception):
    """Why a run says nothing of any setting."""


@np.errstate(all="ignore")
def backtest(
    run: Run, rule: Rule, declared: Declared, patiences: Sequence[int], deltas: Sequence[Delta]
) -> tuple[Floats, Floats]:
    """The regret and the share of evaluations saved: under `auto`, then each patience for each δ in turn."""
    declared = Declared(declared.metric, declared.mode, declared.planned_steps)
    verdict = judge(run, replace(rule, patience="auto", min_delta=None, like=None), declared)
    if not (metric := verdict.metric):
        raise Untestable(verdict.refusal)
    if verdict.evaluations < LEAST_EVALUATIONS:
        raise Untestable(f"fewer than {LEAST_EVALUATIONS} evaluations")
    series, dialect = run.series[metric.name].current, DIALECTS[rule.like]
    values, last = np.append(series.values, [np.nan]), len(series) - 1  # so that index -1, no best, is NaN
    exact = track(series.values, metric.mode, Delta(0)).best
    if exact[-1] < 0:
        raise Untestable(f"{metric.name} is never finite")

    ends = [max(0, int((series.steps <= verdict.stop.step).sum()) - 1) if verdict.stop else last]
    kept = [exact[ends[0]]]
    for delta in deltas:
        progress = track(series.values, metric.mode, delta, rule.warmup, 0, dialect)
        fired = runs_out(series.values, progress, np.array(patiences)[:, None], rule.warmup, dialect)
        firsts = np.where(fired.any(axis=1), fired.argmax(axis=1), last)
        ends += firsts.tolist()
        kept += progress.best[firsts].tolist()
    best, got = float(values[exact[-1]]), values[kept].astype(float)
    regret = np.where(got == best, 0, np.abs(got - best) / np.maximum(np.abs(got), abs(best)))
    return np.nan_to_num(regret, nan=1, posinf=1), (last - np.array(ends)) / len(series)
