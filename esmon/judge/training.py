"""Findings on the training loss."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from esmon.judge.evidence import Evidence
from esmon.judge.flags import all_of
from esmon.judge.verdict import Finding
from esmon.series import Series
from esmon.vocabulary import listed, words_of

LEAST_POINTS, STRETCHES, MOST_POINTS = 10, 40, 20_000
LIVE_POINTS, LIVE_EVALUATIONS = 1000, 25  # a live run must have one or the other
CLIMB, SWING, BARELY, LEVEL = 0.25, 0.1, 0.1, 0.01


# Losses of adversarial and reinforcement learning, which are not meant to fall.
MOVING_TARGETS = listed("actor critic policy value vf q td g gen generator d disc discriminator")


class Outline:
    """The training loss as a few dozen means, and as the medians of their fifths."""

    def __init__(self, loss: Series) -> None:
        values = loss.values[:: 1 + len(loss) // MOST_POINTS]
        size = max(1, len(values) // STRETCHES)
        whole = values[len(values) % size :].reshape(-1, size)
        self.loss = loss
        self.means: list[float] = (np.add.reduce(whole, axis=1) / size).tolist()
        count = len(self.means)
        self.fifths = [_median(self.means[i * count // 5 : (i + 1) * count // 5]) for i in range(5)]
        # Relative changes say nothing of a loss that can be negative, as in adversarial training.
        self.is_plain = all_of(whole.ravel() >= 0) and 0 < sum(self.means) < np.inf

    def step(self, fifth: int) -> int:
        return int(self.loss.steps[len(self.loss) * fifth // 5])

    def swing(self) -> float:
        """The usual change from one mean to the next, in the later half."""
        later = self.means[len(self.means) // 2 :]
        return _median([abs(after - before) for before, after in pairwise(later)])


def _median(values: list[float]) -> float:
    """Importing `statistics` takes longer than judging a few runs."""
    ordered, middle = sorted(values), len(values) // 2
    return (ordered[middle] + ordered[~middle]) / 2


def training(evidence: Evidence) -> Iterator[Finding]:
    loss = evidence.training
    if not loss or len(loss) < LEAST_POINTS or not _is_meant_to_fall(loss.name):
        return
    # Many a healthy run starts on a plateau, where a few batches show nothing but noise.
    is_young = len(loss) < LIVE_POINTS and len(evidence.judged or ()) < LIVE_EVALUATIONS
    if (is_young and not evidence.declared.ended) or not (outline := Outline(loss)).is_plain:
        return
    if (
        finding := _too_high(evidence, outline)
        or _too_low(evidence, outline)
        or _underfitting(evidence, outline)
    ):
        yield finding


@cache
def _is_meant_to_fall(name: str) -> bool:
    return set(words_of(name)).isdisjoint(MOVING_TARGETS)


def _too_high(evidence: Evidence, outline: Outline) -> Finding | None:
    name, fifths, judged = outline.loss.name, outline.fifths, evidence.judged
    # The second lowest of the first few: a run may have been thrown off its course very early.
    lows = [min(fifths[0], sorted(outline.means[: len(outline.means) // 5])[1]), *fifths[1:]]
    lowest, last = min(lows), fifths[-1]
    if last < fifths[0] * (1 - BARELY) and last - lowest < CLIMB * max(lowest, fifths[0] - lowest):
        return None
    if judged and judged.smooth[-1] < judged.smooth[len(judged) // 2] - LEVEL:
        return None  # the model is getting better, so its task is getting harder
    swing = outline.swing()
    if last - lowest > max(CLIMB * lowest, 3 * swing):
        what, step = f"climbed from {lowest:.4g} to {last:.4g}", outline.step(lows.index(lowest))
    elif swing > SWING * last and last > outline.means[0] / 2:
        what, step = f"swings by {swing:.2g} about {last:.4g}, and does not fall", outline.step(0)
    else:
        return None
    return Finding("lr_too_high", step, f"{name} {what}. Try a tenth of the learning rate.")


def _too_low(evidence: Evidence, outline: Outline) -> Finding | None:
    first, _, middle, fourth, last = outline.fifths
    is_slight = first - last > 0 and outline.means[0] - last < BARELY * first
    is_steady = first > middle > fourth > last and 0.5 < (middle - last) / (first - middle) < 2
    if not (is_slight and is_steady and first - last > 4 * outline.swing()):
        return None
    if (judged := evidence.judged) and judged.losses.argmin() < len(judged) * 0.75:
        return None  # it has learnt what it can, as in fine-tuning
    if (rate := evidence.rate) and rate.values[-1] > rate.values[len(rate) * 3 // 4]:
        return None  # still warming up
    return Finding(
        "lr_too_low",
        int(outline.loss.steps[-1]),
        f"{outline.loss.name} falls steadily, but only from {first:.4g} to {last:.4g} "
        f"({1 - last / first:.1%}). Try ten times the learning rate.",
    )


def _underfitting(evidence: Evidence, outline: Outline) -> Finding | None:
    loss, (*_, fourth, last), start = evidence.loss, outline.fifths, outline.means[0]
    if not (evidence.declared.ended and loss and len(loss) >= LEAST_POINTS):
        return None
    # A loss that has lost nine tenths has fitted well enough, and one that lost nothing has not learnt.
    if not (abs(fourth - last) < LEVEL * last and BARELY * start < last < (1 - BARELY) * start):
        return None
    smooth, held_out = loss.smooth, float(loss.values[-1])
    is_level = abs(smooth[len(loss) * 7 // 10] - smooth[-1]) < 2 * LEVEL > smooth[-1] - smooth.min()
    if not (is_level and held_out < last * (1 + CLIMB)) or evidence.is_annealed:
        return None
    return Finding(
        "underfitting",
        outline.step(3),
        f"{outline.loss.name} has levelled off at {last:.4g} and {loss.name} at {held_out:.4g}, and "
        "never turned upward. More time will not help; try a larger model, or less regularisation.",
    )
