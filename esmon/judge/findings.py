"""What a run's curves show, whatever the rule decides."""

from collections.abc import Iterator

import numpy as np

from esmon.judge.curves import mean_between, trailing_median
from esmon.judge.patience import as_loss, track
from esmon.judge.verdict import Finding
from esmon.series import Floats, Series
from esmon.settings import Delta, Mode

SMOOTHING = 5  # evaluations in a median
TURNED_FOR = 5  # evaluations since a curve's best before it counts as having turned
LOSS_RISE, SCORE_CHANGE = 0.05, 0.005


def overfitting(validation: Series, training: Series) -> Iterator[Finding]:
    trained = mean_between(training, validation)
    at = _parting(as_loss(validation.values, "min"), LOSS_RISE, trained, LOSS_RISE)
    if at is not None:
        low = int(np.argmin(as_loss(validation.values[: at + 1], "min")))
        yield Finding(
            "overfitting",
            int(validation.steps[at]),
            f"{validation.name} rose from {validation.values[low]:.4g} at step {validation.steps[low]} to "
            f"{validation.values[at]:.4g}, while {training.name} fell from {trained[low]:.4g} to "
            f"{trained[at]:.4g}. Keep the best checkpoint; more data or regularisation would help.",
        )


def disagreement(loss: Series, score: Series, mode: Mode) -> Iterator[Finding]:
    scored = mean_between(score, loss)
    losses, misses = as_loss(loss.values, "min"), as_loss(scored, mode)
    at, what = _parting(losses, LOSS_RISE, misses, SCORE_CHANGE), f"{loss.name} rises while {score.name}"
    if at is None:
        at, what = _parting(misses, LOSS_RISE, losses, LOSS_RISE), f"{score.name} worsens while {loss.name}"
    if at is not None:
        costs = (
            f"the best {name} (step {loss.steps[best]}) has {loss.name} {loss.values[best]:.4g} "
            f"and {score.name} {scored[best]:.4g}"
            for name, best in ((loss.name, np.argmin(losses)), (score.name, np.argmin(misses)))
        )
        message = f"{what} improves: {'; '.join(costs)}. Judge by the one you need, with --metric."
        yield Finding("disagreement", int(loss.steps[at]), message)


def _parting(worsening: Floats, rise: float, improving: Floats, gain: float) -> int | None:
    """The first evaluation at which one curve has turned for the worse, and the other has improved since."""
    worse, better = trailing_median(worsening, SMOOTHING), trailing_median(improving, SMOOTHING)
    progress = track(worse, "min", Delta(0))
    turn = progress.best
    parted = (
        (turn >= 0)
        & (progress.waited >= TURNED_FOR)
        & np.isfinite(worse)
        & (worse - worse[turn] > rise * np.abs(worse[turn]))
        & (better[turn] - better > gain * np.abs(better[turn]))
    )
    return int(np.argmax(parted)) if parted.any() else None
