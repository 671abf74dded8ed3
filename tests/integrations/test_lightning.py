import multiprocessing
import pickle
import subprocess
from contextlib import suppress

import pytest
import torch
from jobs import asking, cutting, ending_of, logged, mail_of, preempt, raising, the_run, wait_for
from lightning.pytorch.callbacks import ModelCheckpoint, ModelPruning, WeightAveraging
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from stage import is_running
from torch.utils.data import DataLoader
from walkers import Walker, Wanderer, fit_lightning

from esmon.errors import EsmonError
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
        preempted = Walker({18: preempt})
        fit_lightning(tmp_path, preempted, EsmonCallback(rule=rule), logger=logger())
    before = mail_of(folder)
    assert (before.receipt.state, before.receipt.reason) == ("interrupted", "SIGTERM")
    model, last = Walker(), next(tmp_path.rglob("epoch*.ckpt"))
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


def test_sigterm_saves_the_step_that_it_came_in(tmp_path, audit):
    with pytest.raises(SystemExit):
        fit_lightning(tmp_path, Walker({18: preempt}), EsmonCallback(), logger=False)
    model = Walker({18: raising(AssertionError("done twice"))})
    fit_lightning(tmp_path, model, EsmonCallback(), logger=False, resume="last")
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 31, 11))
    assert logged(tmp_path, "val_loss") == [(4 * n - 1, abs(4 * n - 12)) for n in range(1, 9)]
    assert the_run(audit(tmp_path)) == ("val_loss", 8, 11)


def test_a_worker_that_sigterm_killed_is_no_failure(tmp_path):
    def end_all():
        preempt()
        raise RuntimeError("DataLoader worker is killed by signal: Terminated")

    with pytest.raises(RuntimeError):
        fit_lightning(tmp_path, Walker({18: end_all}), EsmonCallback(), logger=False)
    assert (mail_of(tmp_path).receipt.state, mail_of(tmp_path).receipt.reason) == ("interrupted", "SIGTERM")


def test_a_worker_that_dies_while_the_job_saves_does_not_spoil_the_save(tmp_path):
    class Bereaved(Walker):
        def on_save_checkpoint(self, checkpoint):
            (worker,) = set(multiprocessing.active_children()) - others
            subprocess.run(["sh", "-c", f"kill {worker.pid}"], check=True)
            wait_for(lambda: not is_running(worker.pid))

    others = set(multiprocessing.active_children())
    batches = iter(DataLoader(range(99), num_workers=1))
    next(batches)
    with pytest.raises(SystemExit):
        fit_lightning(tmp_path, Bereaved({2: preempt}), EsmonCallback(), logger=False)
    del batches
    assert torch.load(tmp_path / "checkpoints/last-interrupted.ckpt")["global_step"] == 2


def test_a_resume_with_nothing_left_to_train_ends_on_the_best(tmp_path):
    with pytest.raises(SystemExit):
        fit_lightning(tmp_path, Walker({32: preempt}), EsmonCallback(), logger=False)
    last = next(tmp_path.rglob("epoch*.ckpt"))
    fit_lightning(tmp_path, model := Walker(), EsmonCallback(), logger=False, resume=last)
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 31, 11))


@pytest.mark.parametrize("when", ["on the exception", "after the fit"])
def test_a_checkpoint_saved_once_training_has_ended_still_leads_to_the_best(tmp_path, when):
    saver, last = ModelCheckpoint(tmp_path, "saved", save_on_exception=True), tmp_path / "saved.ckpt"
    if when == "on the exception":
        with pytest.raises(RuntimeError):
            fit_lightning(tmp_path, Walker({18: raising(RuntimeError())}), EsmonCallback(), saver)
        (last,) = tmp_path.glob("*.ckpt")
    else:
        fit_lightning(tmp_path, Walker(), EsmonCallback(), max_epochs=4).save_checkpoint(last)
    fit_lightning(tmp_path, model := Walker(), EsmonCallback(), resume=last)
    assert (model.w, mail_of(tmp_path / "lightning_logs/version_1").receipt.restored_step) == (12, 11)


@pytest.mark.parametrize(("is_cut_short", "best"), [(True, 12), (False, 11)])
def test_a_best_newer_than_the_checkpoint_follows_only_a_run_that_was_cut_short(tmp_path, is_cut_short, best):
    """The second run is too slow to reach 12 again. After a run that ended, it is a branch of its own."""
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=9, save_top_k=-1)
    with suppress(RuntimeError):
        first = Walker({14: raising(RuntimeError())} if is_cut_short else {})
        fit_lightning(tmp_path, first, EsmonCallback(), saver)
    model = Walker({10: lambda: model.w.data.sub_(1)})
    fit_lightning(tmp_path, model, EsmonCallback(), resume=tmp_path / "step=9.ckpt")
    assert model.w == best


def test_the_rest_of_a_validation_that_a_checkpoint_cut_in_two_is_no_evaluation(tmp_path):
    """Lightning saves wherever the signal to requeue finds it. Two of these goals alone make 16 the best."""
    options = {"validation": DataLoader(torch.tensor([16.0, 16.0, 0.0, 0.0, 12.0])), "logger": False}

    class Requeued(Wanderer):
        def validation_step(self, goals, at):
            if (self.global_step, at) == (16, 3):
                self.trainer.save_checkpoint(tmp_path / "hpc.ckpt")
                raise RuntimeError
            super().validation_step(goals)

    with pytest.raises(RuntimeError):
        fit_lightning(tmp_path, Requeued(), EsmonCallback(metric="val_loss"), **options)
    fit_lightning(tmp_path, model := Wanderer(), EsmonCallback(), resume=tmp_path / "hpc.ckpt", **options)
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 31, 11))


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


@pytest.mark.parametrize("order", [1, -1])
def test_the_best_is_the_average_that_was_validated(tmp_path, order):
    callbacks = [WeightAveraging(), callback := EsmonCallback()][::order]
    fit_lightning(tmp_path, model := Walker(), *callbacks, logger=False)
    assert (callback.best.step, model.w.item()) == (23, 12.5)  # the mean of 1 to 24


@pytest.mark.parametrize("after_validation", [False, True])
def test_a_pruned_model_ends_on_its_best_as_it_was_validated(tmp_path, after_validation):
    """The best is in the third epoch, after two of these have been pruned."""
    model = Walker()
    model.layer = torch.nn.Linear(6, 1, bias=False)
    model.layer.weight.data = torch.arange(1.0, 7)[None]
    options = {"use_lottery_ticket_hypothesis": False, "prune_on_train_epoch_end": not after_validation}
    pruning, callback = ModelPruning("l1_unstructured", amount=1, **options), EsmonCallback()
    fit_lightning(tmp_path, model, pruning, callback, logger=False, max_epochs=5)
    saved = torch.load(callback.checkpoint, weights_only=True)["model"]
    assert model.layer.weight.tolist() == saved["layer.weight"].tolist() == [[0, 0, 3, 4, 5, 6]]
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 19, 11))


def test_a_model_that_gained_a_layer_keeps_its_best_and_claims_no_restore(tmp_path, caplog):
    model = Walker({14: lambda: model.add_module("late", torch.nn.Linear(1, 1))})
    fit_lightning(tmp_path, model, callback := EsmonCallback(), logger=False, max_epochs=4)
    assert (model.w, callback.best, ending_of(tmp_path)) == (16, None, ("finished", 15, None))
    assert torch.load(callback.checkpoint, weights_only=True)["model"] == {"w": 12}
    assert "not restored" in caplog.text and "late.bias" in caplog.text


def test_a_folder_that_is_not_on_a_file_system_is_refused(tmp_path):
    with pytest.raises(EsmonError, match="not on a file system"):
        fit_lightning(tmp_path, Walker(), EsmonCallback("memory://runs/a"), logger=False)
