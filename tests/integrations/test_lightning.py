import pickle
import signal
from contextlib import suppress

import pytest
import torch
from jobs import asking, cutting, ending_of, logged, mail_of, raising, the_run
from lightning.pytorch.callbacks import ModelCheckpoint, WeightAveraging
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from walkers import Walker, fit_lightning

from esmon.integrations.lightning import EsmonCallback
from esmon.settings import Rule

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("every_call_looks")]


@pytest.fixture(params=["tensorboard", "csv", "none"])
def logging(request, tmp_path):
    """The run's folder, and what makes a Trainer's `logger` that always uses it, as under Slurm."""
    kind = {"tensorboard": TensorBoardLogger, "csv": CSVLogger}.get(request.param)
    folder = tmp_path / "lightning_logs/version_0" if kind else tmp_path
    return folder, lambda: kind(tmp_path, version=0) if kind else False


def test_a_finished_fit_ends_on_its_best_and_audits_as_one_run(tmp_path, logging, audit):
    (folder, logger), model, callback = logging, Walker(), EsmonCallback()
    trainer = fit_lightning(tmp_path, model, callback, logger=logger())
    assert model.w == torch.load(callback.checkpoint, weights_only=True)["model"]["w"] == 12
    assert ending_of(folder) == ("finished", 31, 11)
    assert (mail_of(folder).card.metric, mail_of(folder).card.planned_steps) == ("val_loss", 31)
    evaluations = [(4 * n - 1, abs(4 * n - 12)) for n in range(1, 9)]  # and no sanity check
    assert logged(folder, "val_loss", "events*.esmon") == evaluations
    assert the_run(audit(tmp_path)) == ("val_loss", 8, 11)
    trainer.validate(model, [torch.zeros(1)], verbose=False)
    assert the_run(audit(tmp_path)) == ("val_loss", 8, 11)
    assert pickle.loads(pickle.dumps(callback)).best.step == 11


@pytest.mark.parametrize(("step", "best", "evaluations"), [(18, 12, 5), (10, 10, 3), (16, 12, 4)])
def test_the_validation_that_a_stop_brings_counts_once(tmp_path, logging, audit, step, best, evaluations):
    folder, logger = logging
    model = Walker({step: asking(folder)})
    fit_lightning(tmp_path, model, EsmonCallback(), logger=logger())
    assert (model.w, ending_of(folder)) == (best, ("stopped", step - 1, best - 1))
    assert the_run(audit(tmp_path)) == ("val_loss", evaluations, best - 1)


def test_a_requeue_keeps_the_best_and_the_patience_count(tmp_path, logging, audit):
    (folder, logger), rule = logging, Rule(patience=3)
    with pytest.raises(SystemExit):
        preempted = Walker({18: lambda: signal.raise_signal(signal.SIGTERM)})
        fit_lightning(tmp_path, preempted, EsmonCallback(rule=rule), logger=logger())
    before = mail_of(folder)
    assert (before.receipt.state, before.receipt.reason) == ("interrupted", "SIGTERM")
    model, last = Walker(), next(tmp_path.rglob("*.ckpt"))
    fit_lightning(tmp_path, model, EsmonCallback(rule=rule), logger=logger(), resume=last)
    assert (model.w, ending_of(folder), mail_of(folder).attempt) == (12, ("stopped", 23, 11), before.attempt)
    assert the_run(audit(tmp_path)) == ("val_loss", 6, 11)


@pytest.mark.parametrize(("ending", "last_step"), [("failed", 23), ("stopped", 31)])
def test_best_and_patience_follow_a_resume_into_a_new_version_folder(tmp_path, audit, ending, last_step):
    old, new = (tmp_path / f"lightning_logs/version_{n}" for n in (0, 1))
    model = Walker({22: raising(RuntimeError("boom"))} if ending == "failed" else {20: asking(old)})
    with suppress(RuntimeError):
        fit_lightning(tmp_path, model, EsmonCallback())
    before = mail_of(old).receipt
    assert (before.state, before.reason) == (ending, "RuntimeError: boom" if ending == "failed" else None)
    last, callback = next(tmp_path.rglob("*.ckpt")), EsmonCallback(rule=Rule(patience=3))
    fit_lightning(tmp_path, model := Walker(), callback, resume=last, max_epochs=20)
    assert (model.w, ending_of(new)) == (12, ("stopped", last_step, 11))
    assert the_run(audit(new)) == ("val_loss", (last_step + 1) // 4, 11)


def test_a_cut_goes_on_top_of_the_schedule(tmp_path):
    model = Walker({2: cutting(tmp_path, 0.5)}, lambda opt: torch.optim.lr_scheduler.ExponentialLR(opt, 0.5))
    fit_lightning(tmp_path, model, EsmonCallback(), logger=False, max_epochs=3)
    assert model.w == 2 + 2 * 0.5 + 4 * 0.25 + 4 * 0.125
    assert mail_of(tmp_path).cuts == ((1, 0.5),)


@pytest.mark.parametrize(("automatic", "last_step"), [(True, 19), (False, 1)])
def test_min_epochs_holds_back_the_rule_but_not_a_person(tmp_path, automatic, last_step):
    model = Walker({2: asking(tmp_path, automatic)})
    trainer = fit_lightning(tmp_path, model, EsmonCallback(), logger=False, min_epochs=5)
    assert trainer.global_step == last_step + 1
    assert [entry.step for entry in mail_of(tmp_path).journal if entry.event == "seen"] == [last_step]


@pytest.mark.parametrize(
    ("watched", "metric", "best"),
    [(None, "val_acc", 32), ("val_loss", "val_loss", 12), ("epoch", "val_acc", 32)],
)
def test_the_metric_is_the_one_that_lightning_watches_in_validation(tmp_path, watched, metric, best):
    model = Walker(also=lambda model: model.log("val_acc", model.w / 100))
    fit_lightning(tmp_path, model, EsmonCallback(), ModelCheckpoint(monitor=watched), logger=False)
    assert (mail_of(tmp_path).receipt.metric, model.w) == (metric, best)


def test_a_module_that_logs_its_own_step_is_judged_on_lightnings(tmp_path, audit):
    def by_epoch(model):
        model.log("step", float(model.current_epoch))

    fit_lightning(tmp_path, Walker(also=by_epoch), EsmonCallback(), log_every_n_steps=1000)
    assert ending_of(tmp_path / "lightning_logs/version_0") == ("finished", 31, 11)
    assert the_run(audit(tmp_path)) == ("val_loss", 8, 11)


def test_a_module_that_moves_its_weights_without_lightning_is_evaluated_each_time(tmp_path):
    class ByHand(Walker):
        automatic_optimization = False

        def training_step(self, batch):
            self.w.data += 1

    fit_lightning(tmp_path, model := ByHand(), EsmonCallback(), logger=False)
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 31, 11))


def test_steps_are_lightnings_under_accumulation(tmp_path, audit):
    fit_lightning(tmp_path, model := Walker(), EsmonCallback(), accumulate_grad_batches=2)
    assert (model.w, ending_of(tmp_path / "lightning_logs/version_0")) == (12, ("finished", 15, 11))
    assert the_run(audit(tmp_path)) == ("val_loss", 8, 11)


def test_the_best_is_the_average_that_was_validated(tmp_path):
    fit_lightning(tmp_path, model := Walker(), WeightAveraging(), callback := EsmonCallback(), logger=False)
    assert (callback.best.step, model.w.item()) == (23, 12.5)  # the mean of 1 to 24
