import subprocess
import sys

import pytest
import torch
from jobs import logged

from esmon.cli import run
from esmon.control.mailbox import Mailbox
from esmon.train import digits


def train(logdir, *options):
    return run(["train", str(logdir), "--epoch-seconds", "0", *options])


def test_the_default_job_peaks_late_enough_to_watch_and_then_overfits(tmp_path, capsys):
    assert train(tmp_path) == 0
    receipt, losses = Mailbox(tmp_path).read().receipt, logged(tmp_path, "val/loss")
    assert (receipt.state, len(losses)) == ("finished", 300)
    assert losses[40][0] < receipt.restored_step < losses[150][0]
    assert losses[-1][1] > 1.25 * receipt.restored_value
    assert receipt.test["test/accuracy"] > 0.9
    assert f"restored step {receipt.restored_step}" in capsys.readouterr().out


def test_patience_makes_it_stop_by_itself(tmp_path):
    assert train(tmp_path, "--patience", "2", "--metric", "val/accuracy") == 0
    receipt = Mailbox(tmp_path).read().receipt
    assert (receipt.state, receipt.metric) == ("stopped", "val/accuracy")
    assert receipt.last_step == receipt.restored_step + 2 * 4


def test_the_splits_share_no_image():
    train, validation, test = ({tuple(i.tolist()) for i in s.images} for s in digits.splits(64, 0.3))
    assert len(train | validation | test) == len(train) + len(validation) + len(test) == 1797


def test_a_diverged_model_scores_nothing():
    assert digits.accuracy(torch.full((4, 10), torch.nan), torch.zeros(4)) == 0


@pytest.mark.parametrize(
    "options",
    ["--lr nan", "--epochs 0", "--batch-size 0", "--label-noise 2", "--min-delta 1%", "--metric acc"],
)
def test_a_bad_option_is_one_line_and_writes_nothing(tmp_path, capsys, options):
    assert train(tmp_path, *options.split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_file_is_no_folder(tmp_path, capsys):
    (tmp_path / "notes").touch()
    assert train(tmp_path / "notes") == 2
    assert "not a folder" in capsys.readouterr().err


def test_without_torch_it_names_the_install_command(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from esmon.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "train", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[train]'" in done.stderr
