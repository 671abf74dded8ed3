"""Which files make a run, and what it and its series are called."""

import json
import os
import shutil

import eventfiles as ev
import pytest
from runs import current, only_run, read

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card
from esmon.logs.library import Library

HISTORY = "epoch,loss,val_loss\n0,2,3\n1,1,2\n"


def make(root, files):
    """A path that ends in a slash gets an event file with those tags; any other gets that text."""
    for name, content in files.items():
        if name.endswith("/"):
            ev.write(root / name, [event for tag in content.split() for event in ev.curve(tag, [2, 1])])
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content)
    return root


def found(*paths):
    return {name: " ".join(sorted(run.series)) for name, run in read(*paths).runs.items()}


@pytest.mark.parametrize(
    ("files", "runs"),
    [
        pytest.param(
            {"a/train/": "epoch_loss", "a/validation/": "epoch_loss"},
            {"a": "train/epoch_loss validation/epoch_loss"},
            id="Keras",
        ),
        pytest.param({"a/": "loss", "a/eval/": "loss"}, {"a": "eval/loss loss"}, id="Estimator"),
        pytest.param(
            {"a/Loss_ce_val/": "Loss/ce", "a/acc/T-shirt/top/": "acc", "a/1700000000.123/": "hparam/acc"},
            {"a": "1700000000.123/hparam/acc Loss_ce_val/Loss/ce acc/T-shirt/top/acc"},
            id="add_scalars and add_hparams",
        ),
        pytest.param(
            {"train/results.csv": HISTORY, "train2/results.csv": HISTORY, "test/": "train_loss val_loss"},
            {"test": "train_loss val_loss", "train": "loss val_loss", "train2": "loss val_loss"},
            id="whole runs that are named like splits",
        ),
        pytest.param(
            {"a/seed1.csv": HISTORY, "a/seed10.csv": HISTORY, "a/seed2.csv": HISTORY},
            dict.fromkeys(["a/seed1.csv", "a/seed2.csv", "a/seed10.csv"], "loss val_loss"),
            id="like tables",
        ),
        pytest.param(
            {"bce.csv": HISTORY, "dice.csv": HISTORY + "2,1,1\n"},
            dict.fromkeys(["bce.csv", "dice.csv"], "loss val_loss"),
            id="like tables that are named for their losses",
        ),
        pytest.param(
            {"a/": "loss", "a/eval_wiki/": "loss"}, {"a": "eval_wiki/loss loss"}, id="a named evaluation"
        ),
        pytest.param(
            {"a_train/": "loss", "a_val/": "loss", "b_train/": "train_loss", "b_val/": "train_loss"},
            {"a_train": "loss val/loss", "b_train": "train_loss", "b_val": "train_loss"},
            id="a folder for each split, side by side",
        ),
        pytest.param(
            {"a/": "val_loss", "a/final/": "hparam/loss"},
            {"a": "final/hparam/loss val_loss"},
            id="add_hparams with a run_name",
        ),
        pytest.param(
            {"t.csv": "model,seed,epoch,val_loss\n" + "a,1,0,2\nb,1,0,2\na,1,1,1\nb,1,1,1\n"},
            dict.fromkeys(["t.csv/a/1", "t.csv/b/1"], "seed val_loss"),
            id="runs in one table",
        ),
        pytest.param(
            {"a/t.csv": "epoch,model,val_loss\n0,0.pt,3\n1,1.pt,2\n2,2.pt,1\n"},
            {"a": "val_loss"},
            id="a checkpoint's name in each row",
        ),
        pytest.param(
            {"w.csv": "Step,n - x - val,n - x - val__MIN,n - y - val,n - y - val__MIN\n1,2,2,3,3\n"},
            {"w.csv/n - x": "val", "w.csv/n - y": "val"},
            id="W&B's export of runs with dashes",
        ),
        pytest.param(
            {"a/eval_results.json": '{"epoch": 2, "eval_loss": 1}\n', "a/log.csv": HISTORY},
            {"a": "eval_results/eval_loss loss val_loss"},
            id="a last evaluation beside the log",
        ),
        pytest.param(
            {f"a/{name}.log": "epoch\tloss\n1\t2\n" for name in ("train", "val")},
            {"a": "train/loss val/loss"},
            id="tables named for a split",
        ),
        pytest.param(
            {f"a/{name}.csv": "epoch,train,val\n1,2,3\n" for name in ("loss", "accuracy")},
            {"a": "accuracy/train accuracy/val loss/train loss/val"},
            id="tables named for a tag",
        ),
        pytest.param(
            {
                f"a/run-x_{split}-tag-loss.csv": "Wall time,Step,Value\n9,1,2\n"
                for split in ("train", "validation")
            },
            {"a": "train/loss validation/loss"},
            id="TensorBoard's export",
        ),
        pytest.param(
            {"w.csv": "Step,x - val,x - val__MIN,y - val,y - val__MIN\n1,2,2,3,3\n"},
            {"w.csv/x": "val", "w.csv/y": "val"},
            id="W&B's export",
        ),
        pytest.param(
            {"a/": "val_loss", "a/metrics.csv": HISTORY, "a/test_results.csv": "loss,acc\n1,2\n"},
            {"a": "metrics/loss metrics/val_loss test_results/acc test_results/loss val_loss"},
            id="two formats",
        ),
        pytest.param(
            {
                f"a/vis_data/{name}.json": '{"step": 1, "loss": 2}\n'
                for name in ("scalars", "20240101_120000")
            },
            {"a/vis_data": "loss scalars/loss"},
            id="mmengine's two copies",
        ),
        pytest.param(
            {
                "a/log.csv": HISTORY,
                "a/houses.csv": "id,rooms,cost,area\n1,3,100,40\n",
                "a/payments.csv": "step,type,amount\n1,cash,9.5\n",
                "a/predictions.csv": "id,label,guess,loss\n1,0,1,2.5\n",
                "a/stdout.log": "Starting epoch\nEpoch 1 loss 0.5\nepoch 2, loss 0.4, val loss 0.6\n",
                "a/prompts.jsonl": '{"text": "hello", "reward": 1.0}\n',
                "a/best.pt": "weights",
                "a/settings.json": '{\n"loss": "mse",\n"loss_weights": [1, 2]\n}',
                "b/sweep.csv": "batch_size,epochs,val_loss\n8,5,0.5\n16,5,0.4\n",
                "b/models.csv": "model,epoch,val_loss\nbig,7,0.5\nsmall,4,0.4\n",
                "c/curve.csv": "precision,recall,threshold\n0.9,0.1,0.8\n",
                "c/ratings.csv": "season,episode,stars\n1,1,4\n",
                "summary.csv": "model,val_loss,val_acc\nbig,0.5,0.9\n",
            },
            {"a": "loss val_loss"},
            id="data sets, summaries and console output",
        ),
    ],
)
def test_layouts(tmp_path, files, runs):
    assert list(found(make(tmp_path, files)).items()) == list(runs.items())


def test_a_run_in_two_formats_counts_its_evaluations_once(tmp_path, audit):
    [run] = audit(make(tmp_path, {"./": "val_loss", "metrics.csv": HISTORY}))["runs"]
    assert (run["metric"], run["evaluations"]) == ("val_loss", 2)


@pytest.mark.parametrize(("steps", "kept"), [([10, 20], 0), ([910, 920], 3)])
def test_a_table_that_ended_before_a_fresh_start_in_event_files_is_superseded(tmp_path, steps, kept):
    make(tmp_path, {"old.csv": "epoch,val_acc\n0,0.5\n1,0.4\n2,0.3\n"})
    os.utime(tmp_path / "old.csv", (ev.EPOCH - 60,) * 2)
    ev.write(tmp_path, ev.curve("loss", [2, 1], steps) + ev.curve("val_loss", [2, 1], steps))
    assert len(current(only_run(tmp_path), "old/val_acc")) == kept


def test_of_like_tables_in_a_jobs_folder_the_latest_is_judged(tmp_path):
    make(tmp_path, {"log1.csv": HISTORY, "log2.csv": HISTORY.replace("1,1,2", "1,1,7")})
    os.utime(tmp_path / "log1.csv", (ev.EPOCH,) * 2)
    Mailbox(tmp_path).write_card(Card("id"))
    assert current(only_run(tmp_path), "val_loss") == [(0, 3), (1, 7)]


def dated(root, second, steps):
    time = ev.EPOCH + second
    events = [
        ev.scalars({"train/loss": 1, "eval/loss": step}, step, time + at) for at, step in enumerate(steps)
    ]
    ev.write(root / "runs" / f"Jan02_12-00-{second:02}_host", events, f"events.out.tfevents.{time:.0f}.host")


@pytest.mark.parametrize(
    ("second", "steps", "runs"),
    [
        (50, [40, 50], 1),
        (50, [30], 1),
        (50, [10, 20], 2),
        (50, [20, 40], 2),
        (50, [900, 910], 2),
        (1, [40], 2),
    ],
)
def test_dated_folders_merge_only_where_one_resumes_the_other(tmp_path, second, steps, runs):
    dated(tmp_path, 0, [10, 20, 30])
    dated(tmp_path, second, steps)
    assert len(found(tmp_path)) == runs


def test_the_trainers_latest_checkpoint_and_its_events_are_one_run(tmp_path, audit):
    history = [{"step": step, "eval_loss": step, "eval_f1": 1 / step + 0.1} for step in (10, 20, 30)]
    for count in (1, 3):
        state = {"log_history": history[:count], "max_steps": 90, "best_metric": 10}
        make(tmp_path, {f"checkpoint-{count * 5}/trainer_state.json": json.dumps(state, indent=2)})
    [run] = audit(tmp_path)["runs"]
    assert (run["metric"], run["evaluations"], only_run(tmp_path).planned_steps) == ("eval_loss", 3, 90)
    dated(tmp_path, 0, [10, 20, 30])
    [run] = audit(tmp_path)["runs"]
    assert (run["metric"], run["evaluations"], run["path"]) == ("eval/loss", 3, str(tmp_path))


def test_a_card_makes_one_run_of_all_below_it_bar_folders_with_their_own(tmp_path):
    make(tmp_path, {"a/tb/version_0/": "val_loss", "a/csv/log.csv": HISTORY, "a/child/": "loss"})
    for folder in ("a", "a/child"):
        Mailbox(tmp_path / folder).write_card(Card("id"))
    assert found(tmp_path) == {"a": "log/loss log/val_loss val_loss", "a/child": "loss"}


def test_names_are_unique_and_a_run_named_twice_is_one(tmp_path):
    make(tmp_path, {"x/runs/a/": "loss", "y/runs/a/": "loss", "y/runs/b/": "loss"})
    x, y = tmp_path / "x/runs", tmp_path / "y/runs"
    assert list(found(x, y, y / "b", x)) == [str(x / "a"), str(y / "a"), "runs/b"]


def test_links_neither_loop_nor_double_a_run(tmp_path):
    make(tmp_path, {"z/": "loss"})
    (tmp_path / "latest").symlink_to("z")
    (tmp_path / "z" / "up").symlink_to(tmp_path)
    (tmp_path / "itself").symlink_to("itself")
    assert found(tmp_path) == {"z": "loss"}


def test_files_that_cannot_be_read_are_reported_beside_the_runs_that_can(tmp_path):
    make(tmp_path, {"a/": "loss", "b/log.csv": "version https://git-lfs.github.com/spec/v1\nsize 9\n"})
    os.mkfifo(tmp_path / "b" / "events.out.tfevents.1")
    (tmp_path / "b" / "lost.csv").symlink_to("nowhere")
    library = read(tmp_path)
    assert list(library.runs) == ["a"]
    causes = ["not a plain file", "Git LFS", "No such file"]
    assert all(cause in problem.message for cause, problem in zip(causes, library.problems, strict=True))


def test_a_folder_of_labels_is_passed_over_unopened(tmp_path):
    make(
        tmp_path,
        {f"labels/{number}.txt": "0 0.5 0.5\n" for number in range(300)} | {"labels/log.txt": HISTORY},
    )
    library = read(tmp_path)
    assert (list(library.runs), library.passed_over) == (["labels"], [])


def test_a_few_numbered_files_speak_for_their_kind(tmp_path):
    labels = {f"a/img{n}.txt": "0 0.5 0.5\n" for n in range(20)}
    logs = {f"a/lr{n}.txt": HISTORY for n in range(20)}
    library = read(make(tmp_path, labels | logs))
    assert (len(library.runs), library.passed_over) == (20, [])


def test_runs_that_are_renamed_deleted_or_replaced(tmp_path):
    library = Library([make(tmp_path, {"a/": "loss", "b/log.csv": HISTORY, "c/": "loss"})])
    library.refresh()
    (tmp_path / "a").rename(tmp_path / "z")
    shutil.rmtree(tmp_path / "c")
    (tmp_path / "b/new").write_text(HISTORY.replace("1,1,2", "1,1,7"))
    (tmp_path / "b/new").replace(tmp_path / "b/log.csv")
    library.refresh()
    assert list(library.runs) == ["b", "z"]
    assert current(library.runs["b"], "val_loss") == [(0, 3), (1, 7)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"hparams.yaml": "lr: 0.1\nopt:\n  name: adam\nf: !!python/name:os.system ''\n"},
            {"opt.name": "adam"},
        ),
        ({"params.json": '{"lr": 0.1, "layers": [1, 2]}'}, {"lr": 0.1}),
        ({"result.json": '{"training_iteration": 1, "loss": 2, "config": {"lr": 0.1}}\n'}, {"lr": 0.1}),
        ({"args.yaml": "lr: 1e-1\nepochs: 50\n"}, {"lr": 0.1, "epochs": 50}),
    ],
)
def test_hyperparameters_come_from_the_log_or_a_file_beside_it(tmp_path, files, expected):
    run = only_run(make(tmp_path, {"log.csv": HISTORY} | files))
    assert expected.items() <= dict(run.hyperparameters).items()
    assert run.planned_steps == expected.get("epochs")
