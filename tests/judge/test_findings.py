import numpy as np
import pytest
from runs import run_of

from esmon.judge import judge
from esmon.judge.findings import stalled
from esmon.judge.verdict import Declared
from esmon.settings import Rule

EPOCHS = np.arange(60)
FALLING = 0.1 + np.exp(-EPOCHS / 8)
TURNING = FALLING + np.maximum(0, EPOCHS - 15) * 0.04
LEVEL = 1 + np.exp(-EPOCHS / 4)
ENDED = Declared(ended=True)


def found(declared=ENDED, **curves):
    return {finding.code: finding for finding in judge(run_of(**curves), Rule(), declared).findings}


@pytest.mark.parametrize(
    ("curves", "codes"),
    [
        ({"train_loss": FALLING, "val_loss": FALLING + 0.1, "val_acc": 1 - FALLING / 2}, []),
        ({"train_loss": FALLING, "val_loss": TURNING}, ["overfitting", "not_restored"]),
        ({"train_loss": FALLING, "val_acc": 1 - TURNING / 2}, ["overfitting", "not_restored"]),
        (
            {"train_loss": [0.9, 0.5, 0.3, 0.2, 0.1], "val_loss": [0.8, 0.5, 0.6, 0.7, 0.8]},
            ["overfitting", "not_restored"],
        ),
        ({"train_loss": TURNING, "val_loss": TURNING}, ["lr_too_high", "not_restored"]),
        ({"train_loss": 2 + 0.5 * (-1.0) ** EPOCHS[:30]}, ["lr_too_high", "no_validation"]),
        ({"train_value_loss": TURNING}, ["no_validation"]),
        ({"train_loss": 2.3 - EPOCHS / 1000}, ["lr_too_low", "no_validation"]),
        ({"train_loss": 2.3 - EPOCHS / 1000, "lr": EPOCHS / 1e6}, ["no_validation"]),
        ({"val_loss": TURNING, "val_acc": 1 - FALLING / 2}, ["disagreement"]),
        ({"val_loss": FALLING, "val_acc": 1 - TURNING / 2}, ["disagreement", "not_restored"]),
        ({"val_loss": TURNING, "val_acc": 1 - TURNING / 2}, ["not_restored"]),
        ({"train_loss": LEVEL, "val_loss": LEVEL + 0.05}, ["underfitting"]),
        ({"train_loss": FALLING[:15], "val_loss": FALLING[:15]}, ["still_improving"]),
        ({"val_acc": np.full(9, 0.1)}, ["stuck"]),
        ({"train_loss": FALLING, "test_acc": 1 - FALLING / 2}, ["test_only"]),
        ({"train_loss": np.where(EPOCHS < 20, FALLING, np.nan)}, ["diverged", "no_validation"]),
    ],
)
def test_each_shape_has_its_findings_and_no_others_the_most_important_first(curves, codes):
    assert list(found(**curves)) == codes


def test_a_finding_gives_its_step_and_its_evidence():
    loss = [1, 0.5, 0.6, 0.7, 0.8]
    finding = found(train_loss=[0.9, 0.4, 0.3, 0.2, 0.1], val_loss=loss)["overfitting"]
    assert finding.step == 2
    assert (
        "val_loss rose from 0.5 at step 1 to 0.8 at step 4, while train_loss fell from 0.4 to 0.1"
        in finding.message
    )


def test_a_disagreement_says_what_each_checkpoint_costs_and_overfitting_does_not_contradict_it():
    findings = found(train_loss=FALLING, val_loss=TURNING, val_acc=EPOCHS / 100)
    assert "The best val_loss (step 15) has val_acc 0.15, against 0.59" in findings["disagreement"].message
    assert "The best val_acc (step 59) has val_loss 1.861, against 0.2534" in findings["disagreement"].message
    assert "val_acc has not suffered" in findings["overfitting"].message


@pytest.mark.parametrize("length", [30, 200, 3000])
def test_noise_on_a_healthy_run_raises_no_alarm(length):
    rng, time = np.random.default_rng(length), np.linspace(0, 1, length)
    for _ in range(20):
        train, loss, miss = (0.1 + np.exp(-5 * time)) * (1 + 0.05 * rng.standard_normal((3, length)))
        assert not found(Declared(), train_loss=train, val_loss=loss, val_acc=1 - miss / 2)


def test_a_live_run_gets_time_to_leave_its_first_plateau():
    slow = 2.3 - EPOCHS / 1000
    assert not found(Declared(), train_loss=slow[:15], val_loss=slow[:15])
    assert "lr_too_low" in found(Declared(), train_loss=slow, val_loss=slow)


def test_a_bump_that_has_passed_is_no_overfitting():
    assert "overfitting" not in found(train_loss=FALLING, val_loss=np.where(EPOCHS < 35, TURNING, FALLING))


def test_what_only_an_ended_run_can_show_is_kept_from_a_live_one():
    assert not found(Declared(), train_loss=LEVEL, val_loss=LEVEL)
    assert not found(Declared(), val_loss=FALLING[:15])
    assert not found(Declared(), val_loss=TURNING)
    assert not found(Declared(), train_loss=FALLING)
    assert not found(Declared(ended=True, restored=True), val_loss=TURNING)


def test_a_job_is_stalled_after_silence_that_is_long_by_the_clock_and_by_its_own_pace():
    assert (stalled(900, 20, 7).code, stalled(900, 20, 7).step) == ("stalled", 7)
    assert not stalled(60, 0.1, 7) and not stalled(900, 600, 7) and not stalled(900, 0, 7)
