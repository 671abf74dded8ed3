"""Score the default rule on real learning curves: python benchmarks/quality.py CURVES.jsonl

A line of the file is one run: `source`, `mode`, and the lists `step`, `value`, `val_loss`, `train_loss` and
`lr` (the last three may be null), with `planned_steps` or null. Every source weighs the same.
"""

import itertools
import json
import sys
import time
import timeit
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

from esmon.judge import holds, judge, schedule
from esmon.judge.verdict import CODES, Declared
from esmon.series import Run, Series
from esmon.settings import Rule

PATIENCES = (1, 2, 3, 5, 7, 10, 14, 20, 25, 30, 40, 50, 70, 100, 200, 1000)
COLUMNS = {"val_score": "value", "val_loss": "val_loss", "train_loss": "train_loss", "lr": "lr"}
GRID = {
    (holds, "STANDARD_ERRORS"): (3, 4, 6, 8),
    (holds, "WORTHWHILE"): (0.05, 0.1, 0.2),
    (holds, "SHORT_LULL"): (0, 0.1, 0.2),
    (holds, "BOUND"): (0.5, 0.75),
    (schedule, "SPENT"): (0.1, 0.25, 0.5),
}


def inputs_of(curve, patience="auto", planned=False):
    """A curve whose value is its validation loss is judged under that name."""
    names = {name: key for name, key in COLUMNS.items() if curve[key]}
    if curve["value"] == curve["val_loss"]:
        del names["val_score"]
    series = {
        name: Series.of(name, curve["step"], np.array(curve[key], float)) for name, key in names.items()
    }
    rule = Rule(next(iter(names)), curve["mode"], patience)
    declared = Declared(planned_steps=curve["planned_steps"] if planned else None, ended=True)
    return Run("curve", Path(), series, 0), rule, declared


def by_source(curves, **how):
    """Each source's mean regret, share of runs with a regret over 2%, and share of evaluations run."""
    rows = {}
    for curve in curves:
        best = np.fmin.accumulate(np.array(curve["value"], float) * (1 if curve["mode"] == "min" else -1))
        stop = judge(*inputs_of(curve, **how)).stop
        end = curve["step"].index(stop.step) if stop else len(best) - 1
        regret = np.nan_to_num(abs(best[-1] - best[end]) / max(abs(best[-1]), abs(best[end]), 1e-12), nan=1)
        rows.setdefault(curve["source"], []).append((regret, regret > 0.02, (end + 1) / len(best)))
    return np.array([np.mean(runs, axis=0) for runs in rows.values()])


def plain_patience(curves):
    return np.array([by_source(curves, patience=patience).mean(axis=0) for patience in PATIENCES])


def show(title, scores, plain):
    regret, harmed, compute = scores
    ratio = regret / np.interp(compute, plain[:, 2], plain[:, 0])
    print(f"{title:34} regret {regret:.2%}  harmed {harmed:5.1%}  compute {compute:.3f}  ratio {ratio:.2f}")


def left_out(curves):
    """Each source, under the constants that do best on all the others at no more compute than today's."""
    today, trials = by_source(curves), []
    for values in itertools.product(*GRID.values()):
        patches = [patch.object(*name, value) for name, value in zip(GRID, values, strict=True)]
        for each in patches:
            each.start()
        trials.append(by_source(curves))
        patch.stopall()
    scores = []
    for source in range(len(today)):
        regret, _, compute = np.delete(trials, source, axis=1).mean(axis=1).T
        allowed = compute <= np.delete(today, source, axis=0)[:, 2].mean()
        scores.append(trials[np.where(allowed, regret, np.inf).argmin()][source])
    return np.mean(scores, axis=0)


def time_judging(curves):
    cut = [
        {k: v[:100] if isinstance(v, list) else v for k, v in c.items()}
        for c in curves
        if len(c["step"]) >= 100
    ]
    inputs = [inputs_of(curve) for curve in cut]
    seconds = min(timeit.repeat(lambda: [judge(*each) for each in inputs], timer=time.process_time, number=1))
    print(f"judging 100 evaluations, findings included: {seconds / len(inputs) * 1000:.2f} ms")


def main():
    curves = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    losses = [{**c, "value": c["val_loss"], "mode": "min"} for c in curves if c["val_loss"]]
    unlogged = [{**c, "lr": None} for c in curves]
    plain = plain_patience(curves)
    for patience in (10, 30):
        show(f"patience {patience}", plain[PATIENCES.index(patience)], plain)
    show("auto", by_source(curves).mean(axis=0), plain)
    show("auto, planned length known", by_source(curves, planned=True).mean(axis=0), plain)
    show("auto, rate not logged", by_source(unlogged).mean(axis=0), plain)
    show("auto, planned but rate not logged", by_source(unlogged, planned=True).mean(axis=0), plain)
    show("auto, judging validation loss", by_source(losses).mean(axis=0), plain_patience(losses))
    fired = Counter(finding.code for curve in curves for finding in judge(*inputs_of(curve)).findings)
    print(", ".join(f"{code} {fired[code] / len(curves):.1%}" for code in CODES))
    time_judging(curves)
    if "--left-out" in sys.argv:
        show("auto, each source left out", left_out(curves), plain)


if __name__ == "__main__":
    main()
