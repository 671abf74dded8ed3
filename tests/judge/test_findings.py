import numpy as np
from runs import run_of

from esmon.judge import judge
from esmon.settings import Rule

EPOCHS = np.arange(40)
FALLING = 0.1 + np.exp(-EPOCHS / 10)
TURNING = FALLING + np.maximum(0, EPOCHS - 15) * 0.04


def codes(**curves):
    return {finding.code for finding in judge(run_of(**curves), Rule()).findings}


def test_a_validation_loss_that_turns_up_while_training_falls_is_overfitting():
    assert "overfitting" in codes(train_loss=FALLING, val_loss=TURNING)
    assert "overfitting" not in codes(train_loss=TURNING, val_loss=TURNING)


def test_a_loss_that_rises_while_the_score_improves_is_a_disagreement():
    assert "disagreement" in codes(val_loss=TURNING, val_acc=1.1 - FALLING)
    assert "disagreement" not in codes(val_loss=TURNING, val_acc=1.3 - TURNING)


def test_a_healthy_run_has_neither():
    assert not codes(train_loss=FALLING, val_loss=FALLING, val_acc=1.1 - FALLING) & {
        "overfitting",
        "disagreement",
    }
