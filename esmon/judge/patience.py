"""The patience/δ rule, at every evaluation at once."""

import math
from typing import NamedTuple

import numpy as np

from esmon.judge.flags import all_of, count_to_last, counting
from esmon.series import Flags, Floats, Ints
from esmon.settings import Delta, Framework, Mode


class Dialect(NamedTuple):
    """The details in which one framework's early stopping differs from another's."""

    patience: int = 3  # unless one is given
    float32: bool = False  # it compares in single precision
    small_gain_moves_reference: bool = False
    small_gain_is_best: bool = True
    infinity_improves: bool = False
    first_value_improves: bool = False  # even a NaN
    first_value_is_best: bool = False  # even a NaN
    first_nan_is_unbeatable: bool = False
    stops_unless_finite: bool = False
    warmup: str = "excuses"  # or "ignores" its values, or "postpones" a stop to its end


OWN = Dialect()
DIALECTS: dict[Framework | None, Dialect] = {
    None: OWN,
    "keras": Dialect(
        patience=1,
        float32=True,
        small_gain_is_best=False,
        infinity_improves=True,
        first_value_improves=True,
        first_nan_is_unbeatable=True,
        warmup="ignores",
    ),
    "lightning": Dialect(
        float32=True,
        infinity_improves=True,
        first_value_is_best=True,
        stops_unless_finite=True,
        warmup="postpones",
    ),
    "transformers": Dialect(
        patience=1,
        small_gain_moves_reference=True,
        infinity_improves=True,
        first_value_improves=True,
    ),
}


class Progress(NamedTuple):
    """Each column says how things stood just after that evaluation, knowing nothing later."""

    best: Ints  # the index of the first plain optimum so far; -1 while no value is finite
    waited: Ints  # evaluations in a row that have not improved
    target: float | None  # what the next value must reach


def as_loss(values: Floats, mode: Mode) -> Floats:
    """Mirror a metric so that lower is better, and NaN and both infinities are worst of all."""
    losses: Floats = values.astype(np.float64) if mode == "min" else -values.astype(np.float64)
    if not all_of(finite := np.isfinite(losses)):
        losses[~finite] = np.inf
    return losses


def track(
    values: Floats, mode: Mode, delta: Delta, warmup: int = 0, excused: int = 0, dialect: Dialect = OWN
) -> Progress:
    """The first `excused` evaluations use up no patience, whatever the dialect makes of a warm-up."""
    sign = 1 if mode == "min" else -1
    losses = as_loss(values, mode)
    first = warmup if dialect.warmup == "ignores" else 0
    if dialect.infinity_improves:
        losses[values == -sign * np.inf] = -np.inf
        losses[:first] = np.inf
    if dialect.first_nan_is_unbeatable and np.isnan(values[first : first + 1]).any():
        losses[first] = -np.inf

    # Only a record can improve: any lower value before it would have moved the reference first.
    is_record = losses < np.inf
    np.less(losses[1:], np.minimum.accumulate(losses[:-1]), out=is_record[1:])
    records = is_record.nonzero()[0]
    reference = math.inf
    improves = is_record.copy()
    amount, relative, is_own = delta.amount, delta.relative, dialect is OWN
    for at, loss in zip(records.tolist(), losses[records].tolist(), strict=True):
        least = amount * abs(reference) if relative else amount
        if reference == math.inf or (
            reference - loss >= least if is_own else _beats(loss, reference, least, dialect)
        ):
            reference = loss
        else:
            improves[at] = False
            reference = loss if dialect.small_gain_moves_reference else reference
    if dialect.first_value_improves:
        improves[first : first + 1] = True

    seen, improved = counting(len(losses)), count_to_last(improves)
    excused = min(len(losses), excused if dialect.warmup == "postpones" else max(excused, warmup))
    waited = seen - (np.maximum(improved, np.minimum(seen, excused)) if excused else improved)
    best = (count_to_last(is_record) if dialect.small_gain_is_best else improved) - 1
    if dialect.first_value_is_best:
        best = np.maximum(best, 0)
    return Progress(
        best, waited, sign * (reference - delta.at(reference)) if math.isfinite(reference) else None
    )


def runs_out(
    values: Floats, progress: Progress, patience: int | Ints, warmup: int, dialect: Dialect
) -> Flags:
    """The evaluations at which the plain rule fires. A column of patiences gives a row for each."""
    fired = progress.waited >= patience
    if dialect.stops_unless_finite:
        fired |= ~np.isfinite(values)
    if dialect.warmup == "postpones" and warmup:
        fired[..., warmup - 1 : warmup] = fired[..., :warmup].any(axis=-1, keepdims=True)
        fired[..., : warmup - 1] = False
    return fired


def _beats(loss: float, reference: float, least: float, dialect: Dialect) -> bool:
    """To every framework, a gain of exactly δ is too small."""
    if dialect.float32:
        return bool(np.float32(loss + least) < np.float32(reference))
    return reference - loss > least
