import pytest
from runs import run_of

from esmon.judge import judge
from esmon.judge.verdict import Declared
from esmon.settings import Rule
from esmon.vocabulary import role_of

MOVING = [0.5, 0.4, 0.6]


def verdict_on(names, **rule):
    return judge(run_of(**dict.fromkeys(names.split(), MOVING)), Rule(**rule))


@pytest.mark.parametrize(
    ("name", "split", "kind", "mode"),
    [
        ("Loss/Validation", "val", "loss", "min"),
        ("valAcc", "val", "score", "max"),
        ("devloss", "val", "loss", "min"),
        ("val_dice_loss", "val", "loss", "min"),
        ("val_top1_err", "val", "score", "min"),
        ("val_neg_log_likelihood", "val", "score", "min"),
        ("val_mean_io_u", "val", "score", "max"),
        ("train/value_loss", "train", "loss", "min"),
        ("train/val_loss", "val", "loss", "min"),
        ("eval_train_loss", "train", "loss", "min"),
        ("eval/test_f1", "test", "score", "max"),
        ("eval/samples_per_second", "val", "other", None),
        ("best_val_acc", "val", "other", None),
        ("val_acc_std", "val", "other", None),
        ("val_jaccard_distance", "val", "other", None),
        ("val_R^2", "val", "score", "max"),
        ("Train vs Val Loss_Val/Train vs Val Loss", "val", "loss", "min"),
        ("LearningRate", None, "lr", None),
        ("vloss", "val", "loss", "min"),
        ("val_accuracies", "val", "score", "max"),
        ("val_1-acc", "val", "other", None),
        ("val_top-1-acc", "val", "score", "max"),
        ("val_ce_acc", "val", "other", None),
        ("val/sem_seg/mIoU", "val", "score", "max"),
    ],
)
def test_a_name_gives_its_role(name, split, kind, mode):
    role = role_of(name)
    assert (role.split, role.kind, role.mode) == (split, kind, mode)


@pytest.mark.parametrize(
    ("names", "picked"),
    [
        ("loss acc val_loss val_acc", "val_acc"),
        ("val_ce val_l1 val_loss", "val_loss"),
        ("eval_log/loss eval_log/val_loss", "eval_log/val_loss"),
        ("train/loss eval/runtime eval/loss", "eval/loss"),
        ("eval_loss eval_top5 eval_top1", "eval_top1"),
        ("val_recall val_precision val_loss", "val_loss"),
        ("eval_cat_f1 eval_dog_f1 eval_loss", "eval_loss"),
        ("val_loss_step val_loss_epoch", "val_loss_epoch"),
        ("val_loss test_acc", "val_loss"),
        ("train/box_loss metrics/mAP50(B) metrics/mAP50-95(B) val/box_loss", "metrics/mAP50-95(B)"),
        ("train_loss valid_loss accuracy", "accuracy"),
        ("train_loss accuracy val_loss", "val_loss"),
        ("eval_PER_f1 eval_overall_f1", "eval_overall_f1"),
        ("val_loss val_precision_1", "val_loss"),
        ("val_acc_a val_acc_b", None),
        ("val/kl_loss", None),
        ("loss accuracy", None),
        ("val/box_loss val/cls_loss", None),
        ("val_acc_class_3", None),
        ("val_wobble", None),
    ],
)
def test_the_default_metric(names, picked):
    metric = verdict_on(names).metric
    assert (metric and metric.name) == picked


def test_a_constant_series_is_judged_only_when_there_is_no_other():
    assert judge(run_of(val_acc=[0.9] * 3, val_loss=MOVING), Rule()).metric.name == "val_loss"
    assert judge(run_of(val_acc=[0.9] * 3), Rule()).metric.name == "val_acc"


def test_a_regressions_accuracy_is_not_judged():
    assert judge(run_of(val_acc=[0, 0.002, 0.001], val_loss=MOVING), Rule()).metric.name == "val_loss"


def test_the_user_outranks_the_job_and_the_job_outranks_the_default():
    run, declared = run_of(val_acc=MOVING, val_loss=MOVING, val_mine=MOVING), Declared("val_mine", "min")
    assert judge(run, Rule(), declared).metric.name == "val_mine"
    assert judge(run, Rule(metric="val_loss"), declared).metric.name == "val_loss"


@pytest.mark.parametrize("metric", [None, "test_acc"])
def test_a_test_metric_is_judged_only_on_the_users_word(metric):
    refused = verdict_on("loss test_acc", metric=metric)
    assert refused.metric is None
    assert "--test-is-validation" in refused.refusal
    assert verdict_on("loss test_acc", metric=metric, test_is_validation=True).metric.name == "test_acc"


def test_an_unknown_direction_is_asked_for():
    assert "--mode" in verdict_on("val_wobble", metric="val_wobble").refusal
    assert verdict_on("val_wobble", metric="val_wobble", mode="max").best.step == 2


def test_a_mode_meant_for_another_metric_does_not_turn_the_default_upside_down():
    assert verdict_on("val_loss val_acc", mode="min").metric is None
