"""The main job, with the trainer and the monitor in separate processes."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from jobs import logged, wait_for

from esmon.control.mailbox import Mailbox
from esmon.train import digits

STEPS_AN_EPOCH = 4


@contextmanager
def esmon(output, *arguments):
    with output.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", "esmon", *map(str, arguments)], stdout=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_watched_job_is_stopped_and_hands_back_its_best_weights(tmp_path):
    runs, screen = tmp_path / "runs", tmp_path / "watch.txt"
    run = runs / "a"
    endless = ["--epochs", 100_000, "--epoch-seconds", 0.05]
    with esmon(tmp_path / "train.txt", "train", run, *endless) as job:
        wait_for((run / "last.pt").exists)
        with esmon(screen, "watch", runs, "--plain", "--auto-stop", "--patience", 5):
            assert job.wait(180) == 0
            wait_for(lambda: "restored" in screen.read_text())

    mail, losses = Mailbox(run).read(), logged(run, "val/loss")
    best_step, best_loss = min(losses, key=lambda point: point[1])
    assert (mail.receipt.state, mail.receipt.restored_step) == ("stopped", best_step)
    assert mail.receipt.last_step >= best_step + 5 * STEPS_AN_EPOCH
    assert {"requested", "seen", "stopped"} <= {entry.event for entry in mail.journal}
    assert mail.receipt.restore_matched and not (run / "STOP").exists()

    def loss_of(checkpoint, split):
        model = digits.network(128)
        model.load_state_dict(torch.load(run / checkpoint, weights_only=True)["model"])
        images, labels = split.tensors
        return torch.nn.functional.cross_entropy(model(images), labels).item()

    _, validation, test = digits.splits(batch_size=1, label_noise=0)
    assert loss_of(mail.receipt.checkpoint, validation) == pytest.approx(best_loss, rel=1e-5)
    assert loss_of("last.pt", validation) != pytest.approx(best_loss, rel=1e-6)
    # The job scored the weights that it held at its end, so those were the best too.
    assert loss_of(mail.receipt.checkpoint, test) == pytest.approx(mail.receipt.test["test/loss"], rel=1e-5)
