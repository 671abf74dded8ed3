"""Train the runs in this folder anew: python sample_logs/make.py"""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from esmon.cli import run
from esmon.control.mailbox import Mailbox
from esmon.train import digits
from esmon.train.learner import Learner

HERE = Path(__file__).parent


def train_with_the_harness(name: str, *commands: str) -> None:
    folder = HERE / "events" / name
    for options in commands:
        assert run(["train", str(folder), "--quiet", "--epoch-seconds", "0", *options.split()]) == 0
    # Leave out what is large, and what names the machine.
    for path in (*folder.glob("*.pt"), folder / ".esmon" / "journal.jsonl"):
        path.unlink()
    mailbox = Mailbox(folder)
    mailbox.write_card(replace(mailbox.read().card, host=None, pid=None, slurm_job=None))


def train_with_a_plain_loop(name: str, lr: float, epochs: int) -> None:
    """A job that knows nothing of stopping, and writes a row an epoch."""
    torch.manual_seed(1)
    model = digits.network(width=128)
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    learner = Learner(model, optimizer, cross_entropy, None, "cpu", "fp32")
    train, validation, _ = digits.splits(batch_size=270, label_noise=0.3)
    folder = HERE / "csv" / name
    folder.mkdir(parents=True)
    with (folder / "metrics.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["epoch", "train_loss", "val_loss", "val_accuracy"])
        for epoch in range(1, epochs + 1):
            model.train()
            loss = torch.stack([learner.step(batch) for batch in train]).mean().item()
            scores = learner.score(validation, {"accuracy": digits.accuracy}, "val")
            table.writerow([epoch, *(f"{value:.6g}" for value in (loss, *scores.values()))])


if __name__ == "__main__":
    for kind in ("events", "csv"):
        shutil.rmtree(HERE / kind, ignore_errors=True)
    train_with_the_harness("overfit", "--epochs 120 --lr 0.05")
    train_with_the_harness("stopped", "--patience 5")
    train_with_the_harness("resumed", "--epochs 20 --lr 0.01", "--epochs 50 --resume")
    train_with_the_harness("diverged", "--epochs 20 --lr 20")
    train_with_a_plain_loop("overfit", lr=0.05, epochs=150)
    train_with_a_plain_loop("still-improving", lr=0.002, epochs=60)
