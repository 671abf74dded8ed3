import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from jobs import logged

from esmon.control.mailbox import Mailbox
from esmon.train import arrays, digits

FAST = ("--epoch-seconds", 0)
X = np.random.default_rng(0).normal(500, 100, (200, 3))
Y = (X[:, 0] > 500).astype(int)
OWN_TASK = """
import torch
from esmon.train import Task

def make():
    rows = [{"features": row, "target": row.sum(0, keepdim=True)} for row in torch.randn(100, 3)]
    return Task(lambda: torch.nn.Linear(3, 1), rows[:80], rows[80:], loss_fn=torch.nn.MSELoss(), batch_size=8)

def nothing():
    pass
"""
WITH_WORKERS = """
from dataclasses import replace

print("imported", flush=True)

def collate(rows):
    return torch.utils.data.default_collate(rows)

def loaded():
    return replace(make(), loader_options={"num_workers": 1, "collate_fn": collate})
"""


def test_the_default_job_peaks_late_enough_to_watch_and_then_overfits(tmp_path, esmon):
    status, out, _ = esmon("train", tmp_path, *FAST)
    receipt, losses = Mailbox(tmp_path).read().receipt, logged(tmp_path, "val/loss")
    assert (status, receipt.state, len(losses)) == (0, "finished", 300)
    assert losses[40][0] < receipt.restored_step < losses[150][0]
    assert losses[-1][1] > 1.25 * receipt.restored_value
    assert receipt.test["test/accuracy"] > 0.9
    assert f"restored step {receipt.restored_step}" in out


def test_only_the_demonstration_is_slowed_and_given_wrong_labels(tmp_path, esmon, monkeypatch):
    naps = []
    monkeypatch.setattr(time, "sleep", naps.append)
    esmon("train", tmp_path / "clean", "--task", "digits", "--epochs", 10)
    assert not naps and logged(tmp_path / "clean", "train/loss")[-1][1] < 0.1
    esmon("train", tmp_path / "demo", "--epochs", 10, "--batch-size", 64)
    assert naps and logged(tmp_path / "demo", "train/loss")[-1][1] > 0.5


def test_patience_makes_it_stop_by_itself(tmp_path, esmon):
    assert esmon("train", tmp_path, *FAST, "--patience", 2, "--metric", "val/accuracy")[0] == 0
    receipt = Mailbox(tmp_path).read().receipt
    assert (receipt.state, receipt.metric) == ("stopped", "val/accuracy")
    assert receipt.last_step == receipt.restored_step + 2 * 4


def test_its_own_rule_halves_the_rate_ten_times_and_then_stops(tmp_path, esmon):
    assert esmon("train", tmp_path, *FAST, "--lr", 0.1, "--patience", 1, "--on-plateau", "cut-lr")[0] == 0
    mail = Mailbox(tmp_path).read()
    assert mail.receipt.state == "stopped"
    assert [scale for _, scale in mail.card.cuts] == [2**-n for n in range(1, 11)]


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ("--schedule step --epochs 22", [0.25] * 20 + [0.025] * 2),
        ("--schedule step --epochs 3 --drop-at 1 --drop-at 2 --drop-factor 0.5", [0.25, 0.125, 0.0625]),
        ("--schedule cosine --epochs 3", [0.25, 0.1875, 0.0625]),
    ],
)
def test_schedules(tmp_path, esmon, options, rates):
    assert esmon("train", tmp_path, *FAST, "--lr", 0.25, *options.split())[0] == 0
    assert [rate for _, rate in logged(tmp_path, "train/lr")] == pytest.approx(rates)


def test_each_hyperparameter_reaches_the_training(tmp_path, esmon):
    changes = [
        "--seed 0",
        "--seed 1",
        "--dropout 0.5",
        "--weight-decay 0.1",
        "--optimizer adamw",
        "--momentum 0",
    ]
    changes += ["--clip-norm 0.01", "--accumulate 2", "--precision bf16", "--width 9", "--batch-size 9"]
    for change in changes:
        esmon("train", tmp_path / change, *FAST, "--epochs", 1, *change.split())
    assert len({logged(tmp_path / change, "val/loss")[0][1] for change in changes}) == len(changes)


def test_the_splits_share_no_image():
    train, validation, test = ({tuple(i.tolist()) for i in s.tensors[0]} for s in digits.splits(64, 0.3))
    assert len(train | validation | test) == len(train) + len(validation) + len(test) == 1797


def test_a_task_of_ones_own_is_found_in_the_working_folder_or_by_its_file(tmp_path, esmon, monkeypatch):
    (tmp_path / "my_sums.py").write_text(OWN_TASK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, task in (("a", "my_sums:make"), ("b", f"{tmp_path}/my_sums.py:make")):
        assert esmon("train", name, "--task", task, "--epochs", 20)[0] == 0
    assert logged(tmp_path / "a", "val/loss") == logged(tmp_path / "b", "val/loss")
    assert Mailbox(tmp_path / "a").read().receipt.restored_value < 1e-3
    assert "must return an esmon.train.Task" in esmon("train", "c", "--task", "my_sums:nothing")[2]
    assert "argument named dropout" in esmon("train", "c", "--task", "my_sums:make", "--dropout", 0.5)[2]


def test_workers_do_not_import_the_task_anew_in_each_epoch(tmp_path):
    (tmp_path / "my_sums.py").write_text(OWN_TASK + WITH_WORKERS)
    command = [sys.executable, "-m", "esmon", "train", "a", "--task", "my_sums:loaded", "--epochs", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count("imported") <= 2  # by the trainer and by the fork server


@pytest.mark.parametrize(
    ("contents", "sizes"),
    [
        ({"X": X, "y": np.array(["cat", "dog"])[Y]}, [120, 40, 40]),
        (
            {
                "x_train": X[:150],
                "y_train": 7 * Y[:150, None],
                "x_test": X[150:],
                "y_test": 7 * Y[150:, None],
            },
            [120, 30, 50],
        ),
        ({"x_train": X[:150], "y_train": Y[:150], "x_val": X[150:], "y_val": Y[150:]}, [150, 50]),
    ],
)
def test_an_npz_file_with_labels_is_classified(tmp_path, esmon, contents, sizes):
    np.savez(path := tmp_path / "data.npz", **contents)
    task = arrays.task(path)
    splits = [{row[0].item() for row, _ in data} for data in (task.train, task.validation, task.test) if data]
    assert [len(split) for split in splits] == sizes and len(set().union(*splits)) == len(X)
    assert esmon("train", tmp_path / "run", "--task", path, "--epochs", 15)[0] == 0
    receipt = Mailbox(tmp_path / "run").read().receipt
    assert receipt.metric == "val/accuracy" and receipt.restored_value > 0.9


def test_an_npz_file_with_floats_is_regressed_in_its_own_units(tmp_path, esmon):
    np.savez(path := tmp_path / "data.npz", x=X, y=1000 * X[:, 1])
    assert esmon("train", tmp_path / "run", "--task", path, "--epochs", 30)[0] == 0
    model = arrays.task(path).model()
    model.load_state_dict(torch.load(tmp_path / "run" / "best.pt", weights_only=True)["model"])
    assert model(torch.tensor([[500.0, 600, 500]])).item() == pytest.approx(600_000, rel=0.03)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "No such file"),
        (b"", "not an .npz file"),
        (b"PK\x03\x04 cut short", "not an .npz file"),
        ({"x": X.astype(object), "y": Y}, "allow_pickle=False"),
        ({"arr_0": X}, "but holds arr_0"),
        ({"x": X}, "must both be there"),
        ({"x": X, "y": Y[1:]}, "as many rows"),
        ({"x": X[:0], "y": Y[:0]}, "as many rows"),
        ({"x": X[:3], "y": Y[:3]}, "too few"),
        ({"x": X * 1e300, "y": Y}, "NaN or infinity"),
        ({"x": X.astype(str), "y": Y}, "must be real numbers"),
        ({"x": X, "y": Y * 0}, "classes, not 1"),
        ({"x": X, "y": np.arange(200)}, "save the targets as floats"),
        ({"x": X, "y": X.astype(int)}, "one to a row"),
        ({"x": X, "y": Y, "x_val": X[:, :2], "y_val": Y}, "shaped like the training rows"),
        ({"x": X, "y": Y, "x_val": X, "y_val": Y.astype(str)}, "same kind"),
    ],
)
def test_a_bad_npz_file_is_named_in_one_line(tmp_path, esmon, contents, message):
    path = tmp_path / "data.npz"
    if isinstance(contents, dict):
        np.savez(path, **contents)
    elif contents is not None:
        path.write_bytes(contents)
    status, _, err = esmon("train", tmp_path / "run", "--task", path)
    assert (status, len(err.splitlines())) == (2, 1) and f"{path}: " in err and message in err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "options",
    [
        *("--lr nan", "--epochs 0", "--batch-size 0", "--label-noise 2", "--min-delta 1%", "--metric acc"),
        *("--task digits --label-noise 0.1", "--task what", "--task no_such_module:f", "--task os:no_such"),
        *("--drop-at 3", "--schedule step --drop-at 0", "--device abacus"),
    ],
)
def test_a_bad_option_is_one_line_and_writes_nothing(tmp_path, esmon, options):
    status, _, err = esmon("train", tmp_path, *options.split())
    assert (status, len(err.splitlines())) == (2, 1)
    assert not list(tmp_path.iterdir())


def test_a_file_is_no_folder(tmp_path, esmon):
    (tmp_path / "notes").touch()
    assert "not a folder" in esmon("train", tmp_path / "notes")[2]


def test_without_torch_it_names_the_install_command(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from esmon.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "train", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[train]'" in done.stderr
