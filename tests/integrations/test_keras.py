import os

import numpy as np
import pytest
from jobs import asking, cutting, ending_of, logged, mail_of, preempt, raising, the_run

os.environ["KERAS_BACKEND"] = "torch"
pytest.importorskip("keras")
import keras

from esmon.errors import EsmonError
from esmon.integrations.keras import EsmonCallback, load_best
from esmon.settings import Rule

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("every_call_looks")]


def walker(optimizer=None, dtype=None):
    """Its weight grows by the rate at each of an epoch's 4 steps. Its val_loss is the distance from 12."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", dtype=dtype)
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(optimizer or keras.optimizers.SGD(1.0), "mae")
    return model


def weight(model):
    return float(model.get_weights()[0].item())


def fit(model, *callbacks, at=None, epochs=8, **options):
    def act(batch, logs):
        (at or {}).get(int(model.optimizer.iterations) + 1, int)()

    callbacks = [keras.callbacks.LambdaCallback(on_train_batch_begin=act), *callbacks]
    train, validation = (np.ones((4, 1)), np.full((4, 1), 1000.0)), (np.ones((1, 1)), np.full((1, 1), 12.0))
    model.fit(*train, 1, epochs, 0, callbacks, validation_data=validation, **options)


def test_a_finished_fit_ends_on_its_best_and_audits_as_one_run(tmp_path, audit):
    loggers = keras.callbacks.CSVLogger(tmp_path / "log.csv"), keras.callbacks.TensorBoard(tmp_path)
    fit(model := walker(), *loggers, EsmonCallback(tmp_path))
    assert (weight(model), ending_of(tmp_path)) == (12, ("finished", 7, 2))
    assert the_run(audit(tmp_path)) == ("val_loss", 8, 2)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_best_file_loads_into_a_new_model(tmp_path, dtype):
    fit(walker(dtype=dtype), callback := EsmonCallback(tmp_path), epochs=4)
    assert load_best(model := walker(dtype=dtype), callback.checkpoint) == callback.best
    assert weight(model) == 12
    with pytest.raises(EsmonError, match="another model's"):
        load_best(keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]), callback.checkpoint)


@pytest.mark.parametrize(
    ("step", "best", "ending"), [(18, 12, ("stopped", 4, 2)), (10, 10, ("stopped", 2, 2))]
)
def test_the_validation_that_a_stop_brings_counts_once(tmp_path, audit, step, best, ending):
    fit(model := walker(), EsmonCallback(tmp_path), at={step: asking(tmp_path)})
    assert (weight(model), ending_of(tmp_path)) == (best, ending)
    assert the_run(audit(tmp_path)) == ("val_loss", ending[1] + 1, 2)


def test_epochs_without_validation_are_no_evaluations(tmp_path):
    fit(model := walker(), EsmonCallback(tmp_path), validation_freq=2, epochs=6)
    assert (weight(model), logged(tmp_path, "val_loss")) == (8, [(1, 4), (3, 4), (5, 12)])


def test_a_requeue_keeps_the_best_and_the_patience_count(tmp_path, audit):
    def callbacks():
        return EsmonCallback(tmp_path, rule=Rule(patience=3)), keras.callbacks.BackupAndRestore(
            tmp_path / "backup"
        )

    with pytest.raises(KeyboardInterrupt):
        fit(walker(), *callbacks(), at={18: raising(KeyboardInterrupt)})
    attempt = mail_of(tmp_path).attempt
    fit(model := walker(), *callbacks())
    assert (weight(model), ending_of(tmp_path), mail_of(tmp_path).attempt) == (12, ("stopped", 5, 2), attempt)
    assert the_run(audit(tmp_path)) == ("val_loss", 6, 2)


@pytest.mark.parametrize("epoch", [2, 7])
def test_sigterm_while_keras_saves_loses_neither_its_backup_nor_the_best(tmp_path, epoch):
    """Epoch 2 is the best, and after epoch 7 there is nothing left to train."""
    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    signaller = keras.callbacks.LambdaCallback(on_epoch_end=lambda at, logs: at == epoch and preempt())
    with pytest.raises(SystemExit, match="143"):
        fit(walker(), backup, signaller, EsmonCallback(tmp_path))
    assert ending_of(tmp_path) == ("interrupted", epoch, None)
    fit(model := walker(), backup, EsmonCallback(tmp_path))
    assert (weight(model), ending_of(tmp_path)) == (12, ("finished", 7, 2))


def test_sigterm_ends_an_epoch_at_once_and_leaves_the_backup(tmp_path):
    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    with pytest.raises(SystemExit, match="143"):
        fit(model := walker(), backup, EsmonCallback(tmp_path), at={18: preempt})
    assert (weight(model), ending_of(tmp_path)) == (18, ("interrupted", 3, None))
    assert (tmp_path / "backup/latest.weights.h5").exists()


@pytest.mark.parametrize("by", ["callback", "schedule", "loss scaling"])
def test_a_cut_goes_on_top_of_the_schedule(tmp_path, by):
    callbacks = [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2 if epoch else rate)]
    optimizer = keras.optimizers.SGD(1.0)
    if by == "schedule":
        halving = keras.optimizers.schedules.ExponentialDecay(1.0, 4, 0.5, staircase=True)
        callbacks, optimizer = [], keras.optimizers.SGD(halving)
    elif by == "loss scaling":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    fit(
        model := walker(optimizer),
        *callbacks,
        EsmonCallback(tmp_path),
        at={2: cutting(tmp_path, 0.5)},
        epochs=3,
    )
    assert weight(model) == 2 + 2 * 0.5 + 4 * 0.25 + 4 * 0.125
    assert mail_of(tmp_path).cuts == ((0, 0.5),)
    model.optimizer.apply([keras.ops.ones((1, 1))], model.trainable_weights)
    assert (
        not {"apply", "_get_current_learning_rate"}
        & vars(getattr(optimizer, "inner_optimizer", optimizer)).keys()
    )


def test_the_best_is_the_average_that_was_validated(tmp_path):
    model = walker(keras.optimizers.SGD(1.0, use_ema=True, ema_momentum=0.8))
    fit(model, keras.callbacks.SwapEMAWeights(), callback := EsmonCallback(tmp_path), epochs=6)
    assert callback.best.step == 3
    assert abs(weight(model) - 12) == pytest.approx(callback.best.value)


def test_a_later_early_stopping_does_not_overwrite_the_best(tmp_path):
    stopper = keras.callbacks.EarlyStopping("loss", restore_best_weights=True)
    fit(model := walker(), EsmonCallback(tmp_path), stopper, epochs=4)
    assert (weight(model), ending_of(tmp_path)) == (12, ("finished", 3, 2))


def test_a_fit_that_starts_past_its_last_epoch_supersedes_nothing(tmp_path, audit):
    fit(model := walker(), EsmonCallback(tmp_path))
    fit(model, EsmonCallback(tmp_path), epochs=2, initial_epoch=8)
    assert (ending_of(tmp_path), the_run(audit(tmp_path))) == (("finished", 7, 2), ("val_loss", 8, 2))
