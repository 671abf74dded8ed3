"""`--like`, against each framework's own callbacks."""

import math
import os
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import run_of

from esmon.judge import judge
from esmon.settings import Rule

os.environ.setdefault("KERAS_BACKEND", "torch")


def keras(values, mode, patience, delta, warmup):
    EarlyStopping = pytest.importorskip("keras").callbacks.EarlyStopping

    callback = EarlyStopping("m", delta, patience, mode=mode, start_from_epoch=warmup)
    callback.set_model(model := SimpleNamespace(stop_training=False))
    callback.on_train_begin()
    for epoch, value in enumerate(values):
        callback.on_epoch_end(epoch, {"m": value})
        if model.stop_training:
            return epoch, callback.best_epoch
    return None, None if callback.best is None else callback.best_epoch


def lightning(values, mode, patience, delta, warmup):
    import torch
    from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

    stopping = EarlyStopping("m", delta, patience, mode=mode)
    checkpoints = ModelCheckpoint("nowhere", "{step}", "m", mode=mode, auto_insert_metric_name=False)
    trainer = Mock(should_stop=False, fast_dev_run=False, loggers=[], is_global_zero=False)
    trainer.strategy.reduce_boolean_decision = lambda decision, all=True: decision
    checkpoints.file_exists = checkpoints._should_remove_checkpoint = lambda *_: False
    for step, value in enumerate(values):
        trainer.callback_metrics = {"m": torch.tensor(value), "step": torch.tensor(step)}
        trainer.current_epoch = trainer.global_step = step
        stopping._run_early_stopping_check(trainer)
        checkpoints._save_monitor_checkpoint(trainer, trainer.callback_metrics)
        best = int(os.path.basename(checkpoints.best_model_path).removesuffix(".ckpt"))
        if trainer.should_stop and step + 1 >= warmup:  # Trainer(min_epochs=warmup)
            return step, best
    return None, best


def transformers(values, mode, patience, delta, warmup):
    from transformers import EarlyStoppingCallback, Trainer, TrainerControl, TrainerState

    args = SimpleNamespace(metric_for_best_model="m", greater_is_better=mode == "max", save_strategy="epoch")
    trainer, control = SimpleNamespace(args=args, state=TrainerState()), TrainerControl()
    callback = EarlyStoppingCallback(patience, delta)
    for step, value in enumerate(values):
        trainer.state.global_step = step
        callback.on_evaluate(args, trainer.state, control, {"eval_m": value})
        Trainer._determine_best_metric(trainer, {"eval_m": value}, None)
        if control.should_training_stop:
            return step, trainer.state.best_global_step
    return None, trainer.state.best_global_step


tenths = st.integers(-12, 12).map(lambda n: float(np.float32(n / 10)))
curves = st.lists(
    st.one_of(*[tenths] * 5, st.sampled_from([math.nan, math.inf, -math.inf])), min_size=1, max_size=12
)


@pytest.mark.parametrize("framework", [keras, lightning, transformers])
@settings(max_examples=300)
@given(
    curves,
    st.sampled_from(["min", "max"]),
    st.integers(1, 4),
    st.sampled_from([0, 0.1, 0.2, 0.5]),
    st.integers(0, 4),
)
def test_the_stop_and_the_best_are_the_frameworks_own(framework, values, mode, patience, delta, warmup):
    warmup *= framework is not transformers  # it has none
    rule = Rule("m", mode, patience, delta, warmup, like=framework.__name__)
    verdict = judge(run_of(m=np.float32(values)), rule)
    outcome = verdict.stop and verdict.stop.step, verdict.best and verdict.best.step
    assert outcome == framework(values, mode, patience, delta, warmup)


@pytest.mark.parametrize(("like", "step"), [("keras", 2), ("lightning", 4), ("transformers", 2)])
def test_with_no_patience_given_it_is_the_frameworks_default(like, step):
    assert judge(run_of(val_loss=[2, 1, 1, 1, 1, 1]), Rule(like=like)).stop.step == step
