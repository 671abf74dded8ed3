"""The patience/δ rule, at every evaluation at once."""

from dataclasses import dataclass

import numpy as np

from esmon.series import Floats, Ints
from esmon.settings import Delta, Mode


@dataclass(frozen=True)
class Progress:
    """Each column says how things stood just after that evaluation, knowing nothing later."""

    best: Ints  # the index of the first plain optimum so far; -1 while no value is finite
    waited: Ints  # evaluations in a row that have not improved
    target: float | None  # what the next value must reach


def as_loss(values: Floats, mode: Mode) -> Floats:
    """Mirror a metric so that lower is better, and NaN and both infinities are worst of all."""
    losses = values.astype(np.float64) * (1 if mode == "min" else -1)
    return np.where(np.isfinite(losses), losses, np.inf)


def track(values: Floats, mode: Mode, delta: Delta, excused: int = 0) -> Progress:
    """The first `excused` evaluations use up no patience."""
    losses = as_loss(values, mode)
    index = np.arange(len(losses))
    is_record = losses < np.minimum.accumulate(np.concatenate(([np.inf], losses[:-1])))

    # Only a record can improve: any lower value before it would have moved the reference first.
    reference = np.inf
    improvements: list[int] = []
    for at, loss in zip(index[is_record].tolist(), losses[is_record].tolist(), strict=True):
        if not improvements or reference - loss >= delta.at(reference):
            reference = loss
            improvements.append(at)

    resets = np.where(index < excused, index, -1)
    resets[improvements] = improvements
    target = (reference - delta.at(reference)) * (1 if mode == "min" else -1) if improvements else None
    best = np.maximum.accumulate(np.where(is_record, index, -1))
    return Progress(best, index - np.maximum.accumulate(resets), target)
