import multiprocessing
import signal
import subprocess

import pytest
import torch
from jobs import asking, cutting, ending_of, logged, mail_of, preempt, raising, the_run, wait_for
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
from walkers import At, Strider, trainer_for

from esmon.errors import EsmonError
from esmon.integrations.transformers import EsmonCallback
from esmon.settings import Rule

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("every_call_looks")]


@pytest.mark.parametrize("report_to", ["none", "tensorboard"])
def test_the_true_best_comes_back_when_the_trainer_never_saved_it(tmp_path, audit, report_to):
    saving = {"save_strategy": "steps", "save_steps": 8, "load_best_model_at_end": True}
    options = {"eval_strategy": "steps", "eval_steps": 4, "report_to": report_to, **saving}
    trainer = trainer_for(tmp_path, model := Strider(), EsmonCallback(), **options)
    trainer.train()
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 32, 12))
    assert trainer.evaluate()["eval_loss"] == 0
    assert the_run(audit(tmp_path)) == ("eval_loss", 8, 12)


@pytest.mark.parametrize(("step", "best", "evaluations"), [(18, 12, 5), (10, 10, 3), (16, 12, 4)])
def test_the_evaluation_that_a_stop_brings_counts_once(tmp_path, audit, step, best, evaluations):
    trainer_for(tmp_path, model := Strider(), At({step: asking(tmp_path)}), EsmonCallback()).train()
    assert (model.w, ending_of(tmp_path)) == (best, ("stopped", step, best))
    assert the_run(audit(tmp_path)) == ("eval_loss", evaluations, best)


def test_a_stop_leaves_a_checkpoint_to_resume_from(tmp_path):
    trainer_for(
        tmp_path, Strider(), At({6: asking(tmp_path)}), EsmonCallback(), save_strategy="steps"
    ).train()
    assert (tmp_path / "checkpoint-6/optimizer.pt").exists()


@pytest.mark.parametrize("report_to", ["none", "tensorboard"])
def test_a_requeue_keeps_the_best_and_the_patience_count(tmp_path, audit, report_to):
    options = {"save_strategy": "steps", "save_steps": 16, "report_to": report_to}
    rule, crash = Rule(patience=3), At({22: raising(KeyboardInterrupt)})
    with pytest.raises(KeyboardInterrupt):
        trainer_for(tmp_path, Strider(), crash, EsmonCallback(rule=rule), **options).train()
    attempt = mail_of(tmp_path).attempt
    trainer = trainer_for(tmp_path, model := Strider(), EsmonCallback(rule=rule), **options)
    trainer.train(resume_from_checkpoint=True)
    assert (model.w, ending_of(tmp_path), mail_of(tmp_path).attempt) == (12, ("stopped", 24, 12), attempt)
    assert the_run(audit(tmp_path)) == ("eval_loss", 6, 12)


@pytest.mark.parametrize(("strategy", "step"), [("steps", 18), ("epoch", 18), ("epoch", 12), ("epoch", 32)])
def test_sigterm_saves_the_step_that_it_came_in(tmp_path, audit, strategy, step):
    with pytest.raises(SystemExit, match="143"):
        trainer_for(tmp_path, Strider(), At({step: preempt}), EsmonCallback(), save_strategy=strategy).train()
    assert ending_of(tmp_path) == ("interrupted", step, None)
    model, again = Strider(), At({step: raising(AssertionError("done twice"))})
    trainer = trainer_for(tmp_path, model, again, EsmonCallback(), save_strategy=strategy)
    trainer.train(resume_from_checkpoint=True)
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 32, 12))
    assert the_run(audit(tmp_path)) == ("eval_loss", 8, 12)


def test_the_loaders_workers_outlive_a_sigterm_to_the_whole_job(tmp_path):
    def preempt_all():
        (worker,) = set(multiprocessing.active_children()) - others
        subprocess.run(["sh", "-c", f"kill {worker.pid}"], check=True)
        preempt()
        worker.join(0.5)

    others = set(multiprocessing.active_children())
    options = {"save_strategy": "steps", "dataloader_num_workers": 1}
    with pytest.raises(SystemExit, match="143"):
        trainer_for(tmp_path, Strider(), At({2: preempt_all}), EsmonCallback(), **options).train()
    assert (tmp_path / "checkpoint-2/trainer_state.json").exists()


def test_sigterm_saves_no_checkpoint_for_a_job_that_wants_none(tmp_path):
    with pytest.raises(SystemExit, match="143"):
        trainer_for(tmp_path, Strider(), At({18: preempt}), EsmonCallback()).train()
    assert ending_of(tmp_path) == ("interrupted", 18, None)
    assert ([*tmp_path.glob("checkpoint*")], mail_of(tmp_path).receipt.checkpoint) == ([], "best.pt")


def test_a_run_that_the_trainers_own_handler_cuts_short_has_not_finished(tmp_path):
    def preempt_and_wait():
        manager.kill_wait = 0
        preempt()
        wait_for(lambda: manager.is_checkpoint_requested)

    callbacks = At({18: preempt_and_wait}), EsmonCallback()
    trainer = trainer_for(tmp_path, Strider(), *callbacks, enable_jit_checkpoint=True)
    manager = signal.getsignal(signal.SIGTERM).__self__
    try:
        trainer.train()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert ending_of(tmp_path) == ("interrupted", 18, 12)


def test_training_that_raises_does_not_go_on_looking_alive(tmp_path):
    with pytest.raises(ZeroDivisionError):
        trainer_for(tmp_path, Strider(), At({6: raising(ZeroDivisionError)}), EsmonCallback()).train()
    receipt = wait_for(lambda: mail_of(tmp_path).receipt)
    assert (receipt.state, receipt.checkpoint) == ("failed", "best.pt")


def test_a_cut_goes_on_top_of_the_schedule(tmp_path):
    options = {"lr_scheduler_type": "linear", "num_train_epochs": 1}
    trainer_for(
        tmp_path, model := Strider(), At({2: cutting(tmp_path, 0.5)}), EsmonCallback(), **options
    ).train()
    assert model.w == 1 + 0.75 + (0.5 + 0.25) / 2
    assert mail_of(tmp_path).cuts == ((2, 0.5),)
    assert logged(tmp_path, "learning_rate") == [(2, 0.75 / 2), (4, 0.25 / 2)]


@pytest.mark.parametrize(
    ("ours", "theirs", "metric", "best"),
    [
        (None, None, "eval_wer", 4),
        (None, "wer", "eval_wer", 4),  # for which the Trainer presumes that greater is better
        ("eval/loss", "wer", "eval_loss", 12),
    ],
)
def test_the_metric_is_ours_else_the_trainers_else_a_score(tmp_path, ours, theirs, metric, best):
    options = {
        "metric_for_best_model": theirs,
        "compute_metrics": lambda seen: {"wer": seen.predictions.mean()},
    }
    trainer_for(tmp_path, model := Strider(), EsmonCallback(metric=ours), **options).train()
    assert (mail_of(tmp_path).receipt.metric, model.w) == (metric, best)


def test_of_several_evaluation_sets_one_must_be_named(tmp_path, audit):
    for metric in (None, "c_loss"):
        with pytest.raises(EsmonError, match="several evaluation sets"):
            trainer_for(tmp_path, Strider(), EsmonCallback(metric=metric), sets="ab").train()
    trainer_for(tmp_path, Strider(), EsmonCallback(metric="b_loss"), sets="ab").train()
    assert the_run(audit(tmp_path)) == ("eval_b_loss", 8, 12)


def test_a_real_transformer_scores_its_best_again(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForSequenceClassification(BertConfig(vocab_size=50, **sizes))
    rows = [{"input_ids": torch.randint(50, (6,)), "labels": row % 2} for row in range(32)]
    options = {"eval_strategy": "epoch", "save_strategy": "no", "num_train_epochs": 50, "learning_rate": 0.02}
    args = TrainingArguments(str(tmp_path), use_cpu=True, disable_tqdm=True, **options)
    callback = EsmonCallback(rule=Rule(patience=4))
    trainer = Trainer(model, args, train_dataset=rows[:16], eval_dataset=rows[16:], callbacks=[callback])
    trainer.train()
    assert trainer.state.global_step == callback.best.step + 4 * 2
    assert trainer.evaluate()["eval_loss"] == pytest.approx(callback.best.value)


def test_a_better_checkpoint_from_before_the_callback_was_added_is_not_overruled(tmp_path):
    options = {"save_strategy": "epoch", "load_best_model_at_end": True}
    trainer_for(tmp_path, Strider(), num_train_epochs=4, **options).train()
    trainer = trainer_for(tmp_path, model := Strider(), EsmonCallback(), num_train_epochs=6, **options)
    trainer.train(resume_from_checkpoint=True)
    assert (model.w, ending_of(tmp_path)) == (12, ("finished", 24, 12))
    assert torch.load(tmp_path / "best.pt", weights_only=True)["model"]["w"] == 12
