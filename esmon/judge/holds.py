"""Reasons to wait although patience has run out, and the bounds at which each gives way."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from esmon.judge.curves import LEAST_WINDOW, SMOOTHING, WINDOW_SHARE, Curve, latest_by
from esmon.judge.evidence import Evidence
from esmon.judge.flags import all_of, any_of, count_to_last, lately, streak
from esmon.judge.patience import OWN, track
from esmon.judge.schedule import SPENT
from esmon.judge.verdict import Hold
from esmon.series import Flags, Floats, Ints
from esmon.settings import Delta

AUTO_DELTA = Delta(1e-4, relative=True)

# benchmarks/quality.py tries other values, leaving sources out.
STANDARD_ERRORS = 6  # the benefit of the doubt that a noisy slope gets
WORTHWHILE = 0.1  # the gain, over as long again as the run has lasted, for which it is held
SHORT_LULL = 0.1  # of the run so far

# A hold ends once this share of the run has passed without an improvement, and LEAST_BOUND evaluations.
BOUND, PLAN_BOUND, SCHEDULE_BOUND, LEAST_BOUND = 0.5, 0.75, 0.9, 30
SURE = 4  # standard errors by which a slope is taken to be real
DECAY_EXPECTED_BY = 0.6  # of the planned length

# A curve has plainly turned when its median is this far above its lowest, relatively and in scatters.
LOSS_TURN, SCORE_TURN, SCATTERS = 0.1, 0.02, 5
LOSS_SOARS = 0.3  # enough even where the score has not fallen


class Reason(NamedTuple):
    name: str
    phrase: str  # true of the last evaluation
    where: Flags


def holds_on(
    evidence: Evidence, judged: Curve, waited: Ints, out: Flags, restart: int
) -> tuple[Flags, tuple[Hold, ...]]:
    """Which evaluations fire, of those that are `out` of patience, and the holds at the last.

    Only the first firing and the last evaluation are worked out in full. `restart` evaluations came
    before the job was last resumed, or its rate cut.
    """
    seen = judged.seen
    idle = np.zeros(len(seen))
    if any_of(is_long := waited >= LEAST_BOUND):
        # Fine-tuning often starts at its best, dips, and takes long to climb back.
        outlook = judged.levels + (judged.line.slope + SURE * judged.line.error) * seen
        is_long &= ~(outlook < np.minimum.accumulate(judged.levels) - AUTO_DELTA.amount)
        np.divide(waited, seen - restart, out=idle, where=is_long)
    bounded = idle < BOUND

    firm = [Reason("disagreement", *reason) for reason in _disagreement(evidence, judged, bounded)]
    hopes = [Reason("schedule", *reason) for reason in _decay(evidence, idle)]
    hopes += [Reason("trend", *reason) for reason in _trend(evidence, judged, waited, bounded)]
    hopes += [Reason("schedule", *reason) for reason in _plan(evidence, judged, idle)]
    for reason in firm:
        out = out & ~reason.where
    hopeful = reduce(np.logical_or, (reason.where for reason in hopes))
    fired = out & ~hopeful

    # Hope ends where the run has plainly gone wrong. That matters up to the first firing, and now.
    in_doubt = out & hopeful & (waited >= SMOOTHING)
    if fired[first := fired.argmax()]:
        in_doubt[first:-1] = False
    hopeless = broken(evidence, judged) | _gone_wrong(evidence, judged, waited, in_doubt)
    fired |= out & hopeless
    latest: dict[str, Hold] = {}
    for name, phrase, where in firm if hopeless[-1] else firm + hopes:
        if where[-1]:
            latest.setdefault(name, Hold(name, phrase))
    return fired, tuple(latest.values())


def broken(evidence: Evidence, judged: Curve) -> Flags:
    """Where the metric has stayed NaN or infinite. A score may be undefined until the model has learnt."""
    finite = judged.losses < np.inf
    if all_of(finite):
        return ~finite
    lasted = streak(~finite)
    return (lasted >= OWN.patience) & ((evidence.loss is judged) | (lasted < judged.seen))


def _decay(evidence: Evidence, idle: Floats) -> Iterator[tuple[str, Flags]]:
    if schedule := evidence.schedule:
        yield schedule.phrase(-1), schedule.has_more & (idle < SCHEDULE_BOUND)


def _trend(evidence: Evidence, judged: Curve, waited: Ints, bounded: Flags) -> Iterator[tuple[str, Flags]]:
    seen, line = judged.seen, judged.line
    yield "too few evaluations to tell", seen < LEAST_WINDOW
    yield (
        "may still be improving",
        bounded & ((STANDARD_ERRORS * line.error - line.slope) * seen > WORTHWHILE),
    )
    yield "improved lately, for so long a run", waited < SHORT_LULL * seen
    # A score such as BLEU or mAP can lie at zero for a while after learning has begun.
    levels = judged.levels
    if levels[0] == levels[:LEAST_WINDOW][-1] and (trained := evidence.trained(judged)) is not None:
        falling = track(trained, "min", Delta(0.01, relative=True)).waited < SMOOTHING
        yield (
            "has not moved yet, but training loss falls",
            bounded & falling & np.logical_and.accumulate(levels == levels[0]),
        )


def _disagreement(evidence: Evidence, judged: Curve, bounded: Flags) -> Iterator[tuple[str, Flags]]:
    other = evidence.score if evidence.loss is judged else evidence.loss
    if other and other is not judged:
        progress = track(other.values, other.mode, AUTO_DELTA)
        improving = (progress.waited < OWN.patience) & (progress.best > 0)
        yield f"{other.name} is still improving", bounded & improving[latest_by(other.series, judged.series)]


def _plan(evidence: Evidence, judged: Curve, idle: Floats) -> Iterator[tuple[str, Flags]]:
    """A step decay gives no warning, and most come at half of the planned length or so."""
    if planned := evidence.planned_steps:
        line = judged.line
        early = (judged.steps < DECAY_EXPECTED_BY * planned) & (line.slope < SURE * line.error)
        if schedule := evidence.schedule:
            early &= ~(schedule.share <= SPENT)
        yield (
            f"{judged.steps[-1] / planned:.0%} of the plan done: lr may yet drop",
            early & (idle < PLAN_BOUND),
        )


def _gone_wrong(evidence: Evidence, judged: Curve, waited: Ints, among: Flags) -> Flags:
    """Where the run overfits or has collapsed, beyond what noise or a restart of its schedule explains."""
    loss = evidence.loss
    if not any_of(among):
        return among
    if not loss or loss is judged:
        wrong = _turned(evidence, judged, LOSS_TURN if loss else SCORE_TURN)
    else:
        at = latest_by(loss.series, judged.series)
        rise = loss.rise[at]
        if not any_of(among := among & (rise > LOSS_TURN)):
            return among
        wrong = _turned(evidence, judged, SCORE_TURN)
        # A score can go on gaining while the loss rises, so one that is merely flat gets longer.
        is_flat = waited >= np.maximum(LEAST_WINDOW, judged.seen // WINDOW_SHARE)
        if any_of(among & is_flat & ~wrong):
            wrong |= _turned(evidence, loss, LOSS_SOARS)[at] & is_flat
    if (schedule := evidence.schedule) and any_of(schedule.rose):
        wrong &= ~(lately(schedule.rose, LEAST_WINDOW) & (waited < LEAST_BOUND))
    return wrong & among


def _turned(evidence: Evidence, curve: Curve, least: float) -> Flags:
    rise = curve.rise
    if not any_of(turned := rise > least):
        return turned
    line, lowest = curve.line, count_to_last(rise == 0)
    is_clear = (rise > SCATTERS * line.scatter) & (curve.seen - lowest >= SMOOTHING)
    is_clear &= -line.slope * LEAST_WINDOW < rise / 10  # it is not on its way back
    # A sharp turn fits no line, but then every evaluation is worse than the one before.
    is_clear[2:] |= streak(curve.levels[2:] > curve.levels[1:-1]) >= SMOOTHING
    turned &= is_clear
    if (trained := evidence.trained(curve)) is not None:
        # A setback that training shares may pass, so it gets longer.
        is_shared = turned & ~(trained < trained[lowest - 1])
        if any_of(is_shared):
            turned &= ~is_shared | (streak(turned) >= LEAST_WINDOW)
    return turned
