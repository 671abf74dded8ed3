"""A calibration as text, with a chart, or as JSON."""

import json
import math
import shlex
from collections.abc import Iterator
from typing import Any

from esmon.monitor.calibration import HARM, LEAST_RUNS, Calibration, Trial
from esmon.report.document import FORMAT
from esmon.report.table import columns
from esmon.report.text import count, printable
from esmon.report.wording import flags, share

WIDTH, HEIGHT = 61, 13
ROWS, LISTED = 12, 5


def as_text(calibration: Calibration) -> Iterator[str]:
    auto, best = calibration.trials[0], calibration.best if calibration.is_enough else None
    yield f"{count(len(calibration.trials), 'setting')} back-tested on {count(calibration.runs, 'run')}."
    yield ""
    yield from _chart(calibration, best)
    yield ""
    frontier = calibration.frontier
    shown = dict.fromkeys([*frontier[:: 1 + len(frontier) // ROWS], auto, *([best] if best else [])])
    rows = [
        (_setting(t), f"{t.saved:.0%}", share(t.regret), share(t.worst), f"{t.harmed:.0%}", "←" * (t is best))
        for t in sorted(shown, key=lambda trial: trial.saved)
    ]
    yield from columns([("SETTING", "SAVES", "REGRET", "WORST", f"RUNS OVER {HARM:.0%}", ""), *rows])
    yield ""
    yield "Regret is how far the best up to the stop falls short of the whole run's best."
    left_out = [
        *calibration.skipped,
        *((str(problem.path), problem.message) for problem in calibration.problems),
    ]
    yield from (printable(f"Left out: {name}: {why}") for name, why in left_out[:LISTED])
    if len(left_out) > LISTED:
        yield f"Left out: {len(left_out) - LISTED:,} more, which --json lists"
    yield from map(printable, _advice(calibration))


def as_json(calibration: Calibration) -> str:
    best = calibration.best if calibration.is_enough else None
    document = {
        "format": FORMAT,
        "runs": calibration.runs,
        "enough_runs": calibration.is_enough,
        "max_regret": calibration.max_regret,
        "recommended": _trial(best) if best else None,
        "unseen_regret": calibration.unseen_regret if best else None,
        "advice": list(_advice(calibration)),
        "trials": [_trial(trial) for trial in calibration.trials],
        "skipped": [{"name": name, "why": why} for name, why in calibration.skipped],
        "problems": [{"path": str(each.path), "message": each.message} for each in calibration.problems],
    }
    return json.dumps(document, allow_nan=False)


def _advice(calibration: Calibration) -> Iterator[str]:
    best, limit = calibration.best, share(calibration.max_regret)
    if calibration.cut_short:
        yield f"{count(calibration.cut_short, 'run')} had been stopped early, so true regrets may be higher."
    if not calibration.is_enough:
        yield f"Too few runs to tell: {calibration.runs}, and it takes {LEAST_RUNS}. Keep --patience auto."
    elif not best:
        yield f"No setting saves anything within a regret of {limit}: let these runs finish."
    else:
        yield f"On a run left out of the choice, the regret averages {share(calibration.unseen_regret)}."
        setting = shlex.join(flags(best.rule))
        yield f"Within a regret of {limit}, this saves most ({best.saved:.0%}): {setting}"


def _chart(calibration: Calibration, best: Trial | None) -> Iterator[str]:
    """Regret goes up by powers of ten, from 0.01% to 100%, above a row for less."""

    def row_of(regret: float) -> int:
        return min(HEIGHT, max(0, round(3 * math.log10(max(regret, 1e-9) * 1e4)) + 1))

    grid = [[" "] * WIDTH for _ in range(HEIGHT + 1)]
    grid[row_of(calibration.max_regret)] = ["╌"] * WIDTH
    layers = ((calibration.trials, "·"), (calibration.frontier, "•"), ([best] if best else [], "◆"))
    for trials, mark in (*layers, (calibration.trials[:1], "A")):
        for trial in trials:
            grid[row_of(trial.regret)][round(trial.saved * (WIDTH - 1))] = mark
    labels = {0: "0", **{row_of(10.0**power): share(10.0**power) for power in range(-4, 1)}}
    top = max(row_of(calibration.max_regret), *(row_of(trial.regret) for trial in calibration.trials))
    yield "score lost    A auto  • unbeaten  ◆ chosen  ╌ limit"
    for row in range(min(HEIGHT, top + 1), -1, -1):
        yield f"{labels.get(row, ''):>6} {'┤' if row in labels else '│'}{''.join(grid[row])}".rstrip()
    yield f"{'└':>8}" + ("┬" + "─" * 14) * 4 + "┬"
    yield " " * 8 + "".join(f"{f'{part}%':15}" for part in (0, 25, 50, 75)) + "100%"
    yield f"{'compute saved':>45}"


def _setting(trial: Trial) -> str:
    rule = trial.rule
    return f"--patience {rule.patience}" + (f" --min-delta {rule.min_delta}" if rule.min_delta else "")


def _trial(trial: Trial) -> dict[str, Any]:
    rule, figures = trial.rule, {name: value for name, value in vars(trial).items() if name != "rule"}
    delta = None if rule.min_delta is None else str(rule.min_delta)
    return {"patience": rule.patience, "min_delta": delta, "flags": list(flags(rule)), **figures}
