"""Reasons to wait although patience has run out, and the bounds at which each gives way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from esmon.judge.curves import LEAST_WINDOW, SMOOTHING, Curve, last_where, level_of, logged_by, since
from esmon.judge.evidence import Evidence
from esmon.judge.patience import OWN, track
from esmon.judge.schedule import SPENT
from esmon.judge.verdict import Hold
from esmon.series import Flags, Ints
from esmon.settings import Delta

AUTO_DELTA = Delta(1e-4, relative=True)

# benchmarks/quality.py varies these three, leaving sources out.
STANDARD_ERRORS = 6  # the benefit of the doubt that a noisy slope gets
WORTHWHILE = 0.1  # the gain, over as long again as the run has lasted, for which it is held
SHORT_LULL = 0.1  # of the run so far

# A hold ends once this share of the run has passed without an improvement, and LEAST_BOUND evaluations.
BOUND, PLAN_BOUND, SCHEDULE_BOUND, LEAST_BOUND = 0.5, 0.75, 0.9, 30
SURE = 4  # standard errors by which a slope is taken to be real
DECAY_EXPECTED_BY = 0.6  # of the planned length

# A curve has plainly turned when its median is this far above its lowest, relatively and in scatters.
LOSS_TURN, SCORE_TURN, SCATTERS = 0.1, 0.02, 5


@dataclass(frozen=True)
class Holds:
    held: Flags  # at each evaluation
    latest: tuple[Hold, ...]  # those in force at the last
    turned: Flags  # the metric has plainly got worse
    broken: Flags  # it has stayed NaN or infinite


def holds_on(evidence: Evidence, judged: Curve, waited: Ints, restart: int) -> Holds:
    """`restart` evaluations came before the job was last resumed, or its rate cut."""
    seen = np.arange(1, len(judged) + 1)
    age = seen - restart
    finite = judged.losses < np.inf
    broken = (
        ~finite if finite.all() else (seen - 1 - last_where(finite) >= OWN.patience) & (finite.cumsum() > 0)
    )
    turned = _turned(evidence, judged) & (waited >= SMOOTHING)
    hopeful = ~(turned | broken)
    # Fine-tuning often starts at its best, dips, and takes long to climb back.
    line, lowest = judged.line, np.minimum.accumulate(judged.levels)
    returning = judged.levels + (line.slope + SURE * line.error) * seen < lowest - AUTO_DELTA.amount
    is_recent = returning | (waited < LEAST_BOUND)

    def within(bound: float) -> Flags:
        return is_recent | (waited < bound * age)

    kinds = (
        ("schedule", _decay(evidence), hopeful & within(SCHEDULE_BOUND)),
        ("disagreement", _disagreement(evidence, judged), within(BOUND)),
        ("trend", _trend(evidence, judged, waited, seen), hopeful & within(BOUND)),
        ("schedule", _plan(evidence, judged), hopeful & within(PLAN_BOUND)),
    )
    held = np.zeros(len(judged), bool)
    latest: dict[str, Hold] = {}
    for name, reasons, allowed in kinds:
        for phrase, where in reasons:
            held |= where & allowed
            if where[-1] and allowed[-1]:
                latest.setdefault(name, Hold(name, phrase))
    return Holds(held, tuple(latest.values()), turned, broken)


def _decay(evidence: Evidence) -> Iterator[tuple[str, Flags]]:
    if schedule := evidence.schedule:
        yield schedule.phrase(-1), schedule.has_more


def _trend(evidence: Evidence, judged: Curve, waited: Ints, seen: Ints) -> Iterator[tuple[str, Flags]]:
    yield "too few evaluations to tell", seen < LEAST_WINDOW
    line = judged.line
    yield "may still be improving", (STANDARD_ERRORS * line.error - line.slope) * seen > WORTHWHILE
    yield "improved lately, for so long a run", waited < SHORT_LULL * seen
    # A score such as BLEU or mAP can lie at zero for a while after learning has begun.
    levels = judged.levels
    if levels[0] == levels[:LEAST_WINDOW][-1] and (trained := evidence.trained(judged)) is not None:
        falling = track(trained, "min", Delta(0.01, relative=True)).waited < SMOOTHING
        yield (
            "has not moved yet, but training loss falls",
            falling & np.logical_and.accumulate(levels == levels[0]),
        )


def _disagreement(evidence: Evidence, judged: Curve) -> Iterator[tuple[str, Flags]]:
    other = evidence.score if evidence.loss is judged else evidence.loss
    if other and other is not judged:
        progress = track(other.values, other.mode, AUTO_DELTA)
        improving = (progress.waited < OWN.patience) & (progress.best > 0)
        at = np.maximum(logged_by(other.series, judged.series) - 1, 0)
        yield f"{other.name} is still improving", improving[at]


def _plan(evidence: Evidence, judged: Curve) -> Iterator[tuple[str, Flags]]:
    """A step decay gives no warning, and most come at half of the planned length or so."""
    if planned := evidence.planned_steps:
        line = judged.line
        early = (judged.steps < DECAY_EXPECTED_BY * planned) & (line.slope < SURE * line.error)
        if schedule := evidence.schedule:
            early &= ~(schedule.share <= SPENT)
        yield f"{judged.steps[-1] / planned:.0%} of the plan done: lr may yet drop", early


def _turned(evidence: Evidence, judged: Curve) -> Flags:
    """Where the run overfits or has collapsed, beyond what noise or a restart of its schedule explains."""
    smooth, loss = judged.smooth, evidence.loss
    lowest = np.minimum.accumulate(smooth)
    rise = smooth - lowest
    turned = rise > np.maximum(LOSS_TURN if loss is judged else SCORE_TURN, SCATTERS * judged.line.scatter)
    if not turned.any():
        return turned
    lasted = since(rise == 0)
    turned &= (lasted >= SMOOTHING) & (
        -judged.line.slope * LEAST_WINDOW < rise / 10
    )  # and is not on its way back
    if loss and loss is not judged:
        risen = loss.smooth - np.minimum.accumulate(loss.smooth) > LOSS_TURN
        turned &= risen[np.maximum(logged_by(loss.series, judged.series) - 1, 0)]
    if (trained := evidence.trained(judged)) is not None:
        # A setback that training shares may pass, so it gets longer.
        levels = level_of(trained)
        fell = levels < levels[last_where(rise == 0)]
        turned &= fell | (since(~turned) >= LEAST_WINDOW)
    if schedule := evidence.schedule:
        turned &= ~((schedule.since_rise < LEAST_WINDOW) & (lasted < LEAST_BOUND))
    return turned
