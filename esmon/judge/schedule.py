"""What a job's own learning-rate schedule is doing at each evaluation."""

from typing import NamedTuple

import numpy as np

from esmon.judge.curves import latest_by
from esmon.judge.flags import all_of, any_of, counting, lately
from esmon.series import Flags, Floats, Series

SPENT = 0.25  # of the peak: below it, most of the decay has been
ROUNDING = 1e-5


class Schedule(NamedTuple):
    share: Floats  # of the highest rate so far; NaN where there is none
    rose: Flags
    has_more: Flags  # the rate is on the move, and much of its decay is still to come

    def phrase(self, at: int) -> str:
        share = self.share.item(at)
        if self.rose[at] and share == 1:
            return "lr is warming up"
        return f"lr at {share:.0%} of peak" + (", in cycles" if share <= SPENT else "")


def schedule_of(rate: Series, evaluations: Series, cuts: tuple[tuple[int, float], ...]) -> Schedule | None:
    """None where the rate never moves: that may be a constant rate, or only the configured one."""
    if not len(rate) or not len(evaluations):
        return None
    rates = rate.values[latest_by(rate, evaluations)].astype(float)
    _undo(cuts, rates, evaluations)
    change = np.zeros(len(rates))
    change[1:] = rates[1:] / rates[:-1] - 1
    moved = np.abs(change) > ROUNDING
    if not any_of(moved):
        return None
    share = rates / np.fmax.accumulate(rates)
    rose = change > ROUNDING
    has_more = share > SPENT
    if any_of(rose):  # a rate that has come back from the end of one decay will do so again
        has_more |= np.logical_or.accumulate(rose & has_more & np.logical_or.accumulate(share <= SPENT))
    if not all_of(moved[1:]):
        has_more &= lately(moved, np.maximum(5, (counting(len(rates)) + 3) // 4))
    has_more[0] = False
    return Schedule(share, rose, has_more)


def _undo(cuts: tuple[tuple[int, float], ...], rates: Floats, evaluations: Series) -> None:
    """Take esmon's own cuts out. Each shows at the evaluation of its step or soon after, if at all."""
    before = 1.0
    for step, product in cuts:
        factor, before = np.divide(product, before), product
        first = max(1, int(evaluations.steps.searchsorted(step)))
        for at in range(first, min(first + 3, len(rates))):
            if rates[at] < rates[at - 1] * np.sqrt(factor):
                rates[at:] /= factor
                break
