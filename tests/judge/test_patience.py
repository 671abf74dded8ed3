import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import run_of

from esmon.judge import judge
from esmon.judge.verdict import Declared
from esmon.settings import Delta, Rule

NAN, INF = math.nan, math.inf


def outcome(values, **rule):
    verdict = judge(run_of(val_loss=values), Rule(metric="val_loss", **rule))
    return verdict.stop and verdict.stop.step, verdict.best and verdict.best.step


def by_the_book(values, patience, delta, warmup):
    """The rule as the manual words it, a value at a time."""
    reference = best = None
    count = 0
    for index, value in enumerate(values):
        finite = math.isfinite(value)
        if finite and (best is None or value < values[best]):
            best = index
        if finite and (reference is None or (value < reference and reference - value >= delta.at(reference))):
            reference, count = value, 0
        elif index >= warmup:
            count += 1
        if count >= patience:
            return index, best
    return None, best


curves = st.lists(
    st.integers(-8, 8).map(lambda n: n / 4) | st.sampled_from([NAN, INF, -INF]), min_size=1, max_size=30
)
deltas = st.builds(Delta, st.sampled_from([0, 0.25, 0.5, 0.6]), st.booleans())


@given(curves, st.integers(1, 6), deltas, st.integers(0, 5))
def test_the_rule_is_the_one_in_the_manual_in_both_directions(values, patience, delta, warmup):
    rule = {"patience": patience, "min_delta": delta, "warmup": warmup}
    expected = by_the_book(values, patience, delta, warmup)
    assert outcome(values, mode="min", **rule) == expected
    assert outcome([-value for value in values], mode="max", **rule) == expected


@pytest.mark.parametrize(
    ("values", "delta", "expected"),
    [
        pytest.param([5, 4.4, 3.8, 3.2, 2.6], 1, (None, 4), id="small gains add up"),
        pytest.param([2, 1.5, 1.5, 1.5], 0.5, (3, 1), id="a gain of exactly delta counts"),
        pytest.param([2, 1, 0.9, 1.2, 0.1], 0.2, (3, 2), id="a gain under delta is still the best"),
        pytest.param([NAN, 2, 1], 0, (None, 2), id="a first NaN is not the best"),
        pytest.param([2, -INF, NAN], 0, (2, 0), id="neither infinity improves"),
        pytest.param([NAN, NAN], 0, (1, None), id="no finite value leaves no best"),
    ],
)
def test_patience_two(values, delta, expected):
    assert outcome(values, patience=2, min_delta=delta) == expected


def test_values_are_judged_in_the_precision_they_were_logged_in():
    assert outcome(np.float32([1.0, 0.9]), patience=1, min_delta=0.1) == (None, 1)
    assert outcome(np.float64([1.0, 0.9]), patience=1, min_delta=0.1) == (1, 1)


def test_an_audit_reports_the_first_firing_but_a_recovered_run_is_not_due():
    verdict = judge(run_of(val_loss=[2, 3, 3, 1]), Rule(patience=2))
    assert (verdict.stop.step, verdict.best.step) == (2, 0)
    assert (verdict.due, verdict.standing.best.step) == (None, 3)


def test_a_job_resumed_after_a_stop_has_its_full_patience_again():
    verdict = judge(run_of(val_loss=[1, 2, 2, 2, 2]), Rule(patience=2), Declared(patience_from=2))
    assert (verdict.stop.step, verdict.best.step) == (4, 0)
