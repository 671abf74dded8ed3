"""`--patience auto`: it waits where waiting pays, and not for ever."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import run_of

from esmon.judge import judge
from esmon.judge.verdict import Declared
from esmon.series import Run, Series
from esmon.settings import Rule

T = np.arange(200)
FALLING = 0.3 + np.exp(-T / 15)
LEVELLING = 1 + 2 * np.exp(-T / 3)
OVERFITTING = 0.5 + np.exp(-T / 6) + 0.015 * np.maximum(0, T - 20)
COSINE = 0.05 * (1 + np.cos(np.pi * T / 200))
WARM_UP = 0.1 * np.minimum(1, (T + 1) / 10)
NAN = np.nan


def noisy(values, share, seed=0):
    return values * (1 + share * np.random.default_rng(seed).standard_normal(len(values)))


def verdict_on(declared=None, patience="auto", **curves):
    return judge(run_of(**curves), Rule(patience=patience), declared or Declared())


def stop_of(declared=None, **curves):
    stop = verdict_on(declared, **curves).stop
    return stop.step if stop else np.inf


def holds_at(step, **curves):
    verdict = verdict_on(**{name: values[: step + 1] for name, values in curves.items()})
    return {hold.name: hold.phrase for hold in verdict.standing.holds}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rate", [COSINE, WARM_UP, 0.1 * np.ones(200)], ids=["cosine", "warm-up", "constant"])
def test_plain_overfitting_stops_promptly_whatever_the_schedule_and_the_plan(rate, seed):
    curves = {"val_loss": noisy(OVERFITTING, 0.01, seed), "train_loss": FALLING, "lr": rate}
    assert 21 < stop_of(Declared(planned_steps=10_000), **curves) <= 40
    assert 21 < stop_of(val_acc=1 / (1 + curves["val_loss"]), **curves) <= 40


def test_a_stop_for_overfitting_says_so():
    assert verdict_on(val_loss=OVERFITTING, train_loss=FALLING, lr=COSINE).stop.reason.startswith(
        "overfitting"
    )


@pytest.mark.parametrize(("noise", "limit"), [(0, 40), (0.002, 60), (0.02, 150)])
@pytest.mark.parametrize("rate", [WARM_UP, np.full(200, 0.1)], ids=["warm-up", "constant"])
def test_a_flat_run_at_a_constant_rate_stops(rate, noise, limit):
    assert np.median([stop_of(val_loss=noisy(LEVELLING, noise, seed), lr=rate) for seed in range(9)]) < limit


@pytest.mark.parametrize("seed", range(5))
def test_a_slow_noisy_gain_over_thousands_of_evaluations_is_left_alone(seed):
    loss = noisy(5 * np.arange(1, 3001) ** -0.08, 0.002, seed)
    assert verdict_on(val_loss=loss, patience=10).stop.step < 1000
    assert stop_of(val_loss=loss) == np.inf


def test_a_loss_that_falls_through_many_orders_of_magnitude_is_left_alone():
    assert stop_of(val_loss=noisy(10.0 ** (4 - T / 16), 0.3)) == np.inf


def test_a_plateau_is_held_while_much_decay_is_to_come():
    loss = np.maximum(1.1, LEVELLING)
    assert holds_at(40, val_loss=loss, lr=COSINE) == {"schedule": "lr at 90% of peak"}
    assert holds_at(25, val_loss=loss, lr=T + 1.0) == {"schedule": "lr is warming up"}
    assert 60 < stop_of(val_loss=loss, lr=0.9999**T) < 120


def test_a_schedule_that_has_restarted_is_held_through_its_troughs():
    rate = 0.05 * (1 + np.cos(np.pi * (T % 40) / 40))
    loss = 1 - 0.1 * (T // 40) + 0.3 * np.maximum(0, 1 - (T % 40) / np.where(T < 40, 40, 25))
    assert stop_of(val_loss=loss, train_loss=loss - 0.1, lr=rate) == np.inf


def test_a_known_plan_waits_for_a_step_decay():
    loss = noisy(np.maximum(1.1, 1 + 2 * np.exp(-T / 8)), 0.001) - 0.3 * (T >= 50)
    assert stop_of(val_loss=loss) < 50 < stop_of(Declared(planned_steps=100), val_loss=loss)


def test_a_fine_tuning_run_may_climb_back_from_its_first_dip():
    score = np.append(0.7, 0.6 + 0.002 * T[1:])
    assert stop_of(val_acc=noisy(score, 0.002), lr=COSINE) > 150


def test_the_other_curve_holds_a_run_for_a_while():
    curves = {"val_acc": np.minimum(0.9, 0.5 + T / 20), "val_loss": 1 / (1 + T / 50)}
    assert holds_at(25, **curves) == {"disagreement": "val_loss is still improving"}
    assert stop_of(**curves) == 38


def test_a_score_at_zero_is_held_while_training_loss_falls():
    score = np.maximum(0, T - 20) / 200
    assert stop_of(val_bleu=score) < 20
    assert stop_of(val_bleu=score, train_loss=1 / (1 + T / 20)) == np.inf


def test_with_a_given_patience_a_hold_is_only_reported():
    verdict = verdict_on(val_loss=np.maximum(1.1, LEVELLING)[:20], lr=COSINE[:20], patience=3)
    assert verdict.due and "schedule" in {hold.name for hold in verdict.standing.holds}
    assert "schedule" in {finding.code for finding in verdict.findings}


def test_one_nan_evaluation_ends_no_hold_but_three_do():
    loss = np.maximum(1.1, LEVELLING)[:30]
    assert not verdict_on(val_loss=[*loss, NAN], lr=COSINE[:31]).stop
    stop = verdict_on(val_loss=[*loss, NAN, NAN, NAN], lr=COSINE[:33]).stop
    assert (stop.step, stop.reason) == (32, "diverged: val_loss NaN since step 30")
    stop = verdict_on(val_acc=[*1 / loss, NAN, NAN, NAN], lr=COSINE[:33]).stop
    assert (stop.step, stop.reason) == (32, "val_acc not finite since step 30")


def test_a_run_that_is_nan_from_the_start_stops_at_its_third_evaluation():
    ruin = np.full(200, NAN)
    assert stop_of(train_loss=ruin, val_loss=ruin, val_acc=np.full(200, 0.1), lr=COSINE) == 2


def test_a_short_run_that_turns_sharply_stops_before_its_tenth_evaluation():
    loss = [1, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8]
    assert stop_of(val_loss=loss, train_loss=FALLING[:8], lr=COSINE[:8]) == 7


def test_a_soaring_loss_stops_a_flat_score_but_not_one_that_gains():
    curves = {"val_loss": OVERFITTING, "train_loss": FALLING, "lr": COSINE}
    assert stop_of(val_acc=np.minimum(0.8, 0.5 + T / 50), **curves) < 45
    assert stop_of(val_acc=0.5 + T / 500, **curves) == np.inf


@pytest.mark.parametrize("lag", [0, 1])
def test_a_cut_starts_the_count_again_and_raises_no_schedule_hold(lag):
    loss = np.maximum(1.1, LEVELLING)
    rate = np.float32(np.where(lag + 22 <= T, 0.05, 0.1))
    cut = Declared(cuts=((22, 0.5),))
    assert not verdict_on(cut, val_loss=loss[:25], lr=rate[:25]).due
    assert verdict_on(cut, val_loss=loss[:26], lr=rate[:26]).due
    assert not verdict_on(val_loss=loss[:26], lr=rate[:26]).due


STEPS = np.arange(2000)
TRAINING = noisy(0.5 + 2 * np.exp(-STEPS / 300), 0.1)


def spoilt(where, value):
    values = TRAINING.copy()
    values[where] = value
    return values


@pytest.mark.parametrize(
    ("value", "step", "word"), [(NAN, 549, "NaN"), (np.inf, 549, "infinite"), (1e4, 599, "exploded")]
)
def test_a_diverged_run_stops_with_no_validation_metric(value, step, word):
    curves = {"train_loss": spoilt(slice(500, None), value)}
    verdict = verdict_on(**curves)
    assert (verdict.metric, verdict.stop.step, verdict.due.step) == (None, step, 1999)
    assert verdict.stop.reason == f"diverged: train_loss {word} since step 500"
    assert not verdict_on(patience=5, **curves).stop


@pytest.mark.parametrize(
    "loss",
    [
        pytest.param(spoilt(slice(500, 560), 1e4), id="a spike"),
        pytest.param(spoilt(slice(500, 900), 1e6 * 0.975 ** np.arange(400)), id="a spike that fades"),
        pytest.param(spoilt(slice(None, None, 7), NAN), id="scattered NaN"),
        pytest.param(spoilt(slice(0, 15), np.inf), id="fp16 finding its scale"),
        pytest.param(0.01 * 1.01**STEPS, id="a critic's loss that grows"),
        pytest.param(1.0 - STEPS**2, id="a negative loss"),
    ],
)
def test_a_loss_that_only_looks_wild_stops_nothing(loss):
    verdict = verdict_on(train_loss=loss)
    assert not verdict.stop and "diverged" not in {finding.code for finding in verdict.findings}


def test_nan_epoch_means_do_not_stop_a_model_that_improves():
    assert stop_of(train_loss=np.where(T > 9, NAN, 1.0)[:60], val_loss=FALLING[:60]) == np.inf


def test_nan_losses_stop_a_run_only_if_its_score_has_frozen_or_collapsed():
    losses = {name: np.where(T < 20, FALLING, NAN)[:40] for name in ("train_loss", "val_loss")}
    score = noisy(np.minimum(0.9, 0.5 + T / 40), 0.02)[:40]
    assert stop_of(val_acc=score, **losses) == np.inf
    assert stop_of(val_acc=np.where(T[:40] < 20, score, 0.85), **losses) == 22
    assert stop_of(val_acc=np.where(T[:40] < 20, score, score / 9), **losses) == 22


def test_a_run_that_diverges_between_rare_evaluations_stops_before_the_next():
    series = [
        Series.of("train_loss", STEPS, spoilt(slice(1100, None), NAN)),
        Series.of("val_loss", [499, 999], [2, 1]),
    ]
    verdict = judge(Run("run", None, {each.name: each for each in series}, 0), Rule())
    assert (verdict.stop.step, verdict.best.step) == (1199, 999)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([0, 0.003, 0.05]), st.sampled_from([None, NAN, 1e5]))
def test_a_log_cut_at_any_evaluation_is_judged_as_the_whole_was_up_to_there(seed, noise, ruin):
    rng, count = np.random.default_rng(seed), 60
    loss = noisy([OVERFITTING, LEVELLING, FALLING][seed % 3], noise, seed)
    curves = {"val_loss": loss, "train_loss": noisy(FALLING, noise), "lr": [COSINE, WARM_UP][seed % 2]}
    if rng.random() < 0.5:
        curves["val_acc"] = noisy(1 / (1 + loss), noise, seed + 1)
    if ruin:
        start = rng.integers(2, count)
        for name in rng.choice(["val_loss", "train_loss"], 2):
            curves[name][start : start + rng.integers(1, 40)] = ruin
    declared = Declared(planned_steps=rng.choice([None, count]))
    verdicts = [
        verdict_on(declared, **{n: v[:end] for n, v in curves.items()}) for end in range(2, count + 1)
    ]
    whole, first = verdicts[-1], next((verdict for verdict in verdicts if verdict.due), verdicts[-1])
    assert (first.due, first.best) == (whole.stop, whole.best)
    for end, verdict in enumerate(verdicts, 1):
        assert verdict.stop == (whole.stop if whole.stop and whole.stop.step <= end else None)
