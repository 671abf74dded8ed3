"""Train the runs in this folder anew: python sample_logs/make.py"""

import copy
import csv
import shutil
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from esmon.cli import run
from esmon.control.mailbox import Mailbox
from esmon.train import digits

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


def train_with_a_plain_loop(
    name: str,
    lr: float,
    epochs: int,
    *,
    width: int = 128,
    label_noise: float = 0.3,
    batch_size: int = 270,
    held_out: str | None = "val",
    cosine: bool = False,
    stale_copy: bool = False,
) -> None:
    """A job that knows nothing of stopping, and writes a row an epoch."""
    torch.manual_seed(1)
    model = digits.network(width=width)
    evaluated = copy.deepcopy(model) if stale_copy else model
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs) if cosine else None
    train, validation, test = digits.splits(batch_size=batch_size, label_noise=label_noise)
    images, labels = map(torch.cat, zip(*(test if held_out == "test" else validation), strict=True))
    rows = []
    for epoch in range(1, epochs + 1):
        losses = []
        for inputs, targets in train:
            optimizer.zero_grad()
            losses.append(cross_entropy(model(inputs), targets))
            losses[-1].backward()
            optimizer.step()
        row = {"epoch": epoch, "train_loss": torch.stack(losses).mean().item()}
        if held_out:
            outputs = evaluated(images)
            row[f"{held_out}_loss"] = cross_entropy(outputs, labels).item()
            row[f"{held_out}_accuracy"] = (outputs.argmax(1) == labels).float().mean().item()
        if schedule:
            row["lr"] = schedule.get_last_lr()[0]
            schedule.step()
        rows.append(row)
    (folder := HERE / "csv" / name).mkdir(parents=True)
    with (folder / "metrics.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerows([rows[0].keys(), *([f"{value:.6g}" for value in row.values()] for row in rows)])


def train_plain_loops() -> None:
    shutil.rmtree(HERE / "csv", ignore_errors=True)
    train_with_a_plain_loop("overfit", lr=0.05, epochs=150)
    train_with_a_plain_loop("still-improving", lr=0.002, epochs=60)
    train_with_a_plain_loop("too-small", lr=0.1, epochs=200, width=2)
    train_with_a_plain_loop("lr-too-high", lr=0.5, epochs=40, batch_size=64)
    train_with_a_plain_loop("lr-too-low", lr=0.0002, epochs=60)
    train_with_a_plain_loop("stuck", lr=0.02, epochs=40, stale_copy=True)
    train_with_a_plain_loop("cosine", lr=0.1, epochs=60, width=4, label_noise=0.1, batch_size=32, cosine=True)
    train_with_a_plain_loop("test-only", lr=0.02, epochs=30, held_out="test")
    train_with_a_plain_loop("no-validation", lr=0.02, epochs=30, held_out=None)


if __name__ == "__main__":
    shutil.rmtree(HERE / "events", ignore_errors=True)
    train_with_the_harness("overfit", "--epochs 120 --lr 0.05")
    train_with_the_harness("stopped", "--patience 5")
    train_with_the_harness("resumed", "--epochs 20 --lr 0.01", "--epochs 50 --resume")
    train_with_the_harness("diverged", "--epochs 20 --lr 20")
    train_plain_loops()
