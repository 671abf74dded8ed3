"""Findings on validation curves that have turned, or never moved. They describe a run as it stands now."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from esmon.judge.curves import SMOOTHING, Curve, latest_by
from esmon.judge.evidence import Evidence
from esmon.judge.verdict import Finding

LOSS_CHANGE, SCORE_FALL, SCORE_GAIN, TRAINING_FALL = 0.05, 0.02, 0.005, 0.02
JITTERS = 2  # a change must be this many times the usual one between neighbouring evaluations


class Turn(NamedTuple):
    curve: Curve
    best: int

    @property
    def step(self) -> int:
        return int(self.curve.steps[self.best + 1])

    def __str__(self) -> str:
        curve = self.curve
        verb = "rose" if curve.mode == "min" else "fell"
        return f"{curve.name} {verb} from {curve.at(self.best)} to {curve.at(-1)}"


def turn_of(curve: Curve | None, least: float) -> Turn | None:
    """If the curve ends clearly worse than it has been."""
    if not curve or len(curve) < 4:
        return None
    levels, best = curve.levels, int(curve.losses.argmin())
    if levels[-1] - levels[best] <= least or curve.losses[-1] == np.inf or len(curve) - best <= 2:
        return None
    if len(curve) < 2 * SMOOTHING:  # too short to smooth, so it must rise at every evaluation
        is_steady = (np.diff(levels[best:]) > 0).all()
        return Turn(curve, best) if is_steady else None
    # A long run's best few evaluations are mostly luck, so whole tenths of it are compared.
    width = max(SMOOTHING, len(curve) // 10)
    medians = np.sort(levels[len(curve) % width :].reshape(-1, width))[:, width // 2].tolist()
    rise = medians[-1] - min(medians)
    return Turn(curve, best) if rise > least and rise > JITTERS * jitter(curve) else None


def jitter(curve: Curve) -> float:
    recent = curve.levels[-max(2 * SMOOTHING, len(curve) // 2) :]
    changes = np.abs(recent[1:] - recent[:-1])
    changes.sort()
    return float(changes[len(changes) // 2])


def turns(evidence: Evidence) -> Iterator[Finding]:
    loss, score = evidence.loss, evidence.score
    loss_turn, score_turn = turn_of(loss, LOSS_CHANGE), turn_of(score, SCORE_FALL)
    parted = None
    if loss and score and not (loss_turn and score_turn):
        if loss_turn and _improves_since(score, loss_turn, SCORE_GAIN):
            parted = loss_turn
        elif score_turn and _improves_since(loss, score_turn, LOSS_CHANGE):
            parted = score_turn
        if parted:
            yield _disagreement(parted, loss, score)
    if turn := loss_turn if loss else score_turn:
        yield from _overfitting(evidence, turn, score if parted else None)


def stuck(judged: Curve) -> Iterator[Finding]:
    losses = judged.losses
    still = 1e-6 * abs(losses[0])
    if len(losses) >= SMOOTHING and abs(losses[-1] - losses[0]) <= still < np.inf and np.ptp(losses) <= still:
        yield Finding(
            "stuck",
            int(judged.steps[0]),
            f"{judged.name} has been {judged.values[0]:.4g} in all {len(judged)} evaluations. Check "
            "that the weights change, and that evaluation uses them; the model may always give one answer.",
        )


def _overfitting(evidence: Evidence, turn: Turn, improving: Curve | None) -> Iterator[Finding]:
    trained = evidence.trained(turn.curve)
    if trained is None or not evidence.training or evidence.training.name == turn.curve.name:
        return
    then, now = float(trained[turn.best]), float(trained[-1])
    if then - now > TRAINING_FALL * abs(then):
        advice = (
            f"{improving.name} has not suffered, so the model may only be growing overconfident."
            if improving
            else "Keep the best checkpoint, not the last; more data or regularisation would help."
        )
        message = f"{turn}, while {evidence.training.name} fell from {then:.4g} to {now:.4g}. {advice}"
        yield Finding("overfitting", turn.step, message)


def _improves_since(other: Curve, turn: Turn, least: float) -> bool:
    """Whether the other curve has gained since the turn, and has kept its gain."""
    then = _index_in(other, turn.curve, turn.best)
    if len(other) < 2 * SMOOTHING:
        return bool(other.levels[then] - other.levels[-1] > least and other.levels.argmin() == len(other) - 1)
    smooth = other.smooth
    gain = min(smooth[min(then + SMOOTHING // 2, len(other) - 1)], other.levels[then]) - smooth[-1]
    return bool(gain > least and gain > jitter(other) and gain > smooth[-1] - smooth.min())


def _disagreement(turn: Turn, loss: Curve, score: Curve) -> Finding:
    def cost(chosen: Curve, other: Curve) -> str:
        best = int(chosen.losses.argmin())
        there, own = other.values[_index_in(other, chosen, best)], other.values[other.losses.argmin()]
        where = f"The best {chosen.name} (step {chosen.steps[best]})"
        return f"{where} has {other.name} {there:.4g}, against {own:.4g}."

    return Finding(
        "disagreement",
        turn.step,
        f"{turn}, while {score.name if turn.curve is loss else loss.name} improved. {cost(loss, score)} "
        f"{cost(score, loss)} Judge by the one you need, with --metric.",
    )


def _index_in(other: Curve, curve: Curve, index: int) -> int:
    return int(latest_by(other.series, curve.series)[index])
