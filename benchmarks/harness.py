"""`fit` against a bare torch loop and against Lightning, on the digits task.

python benchmarks/harness.py [--rounds N] [--epochs N] [--device cuda]

All train the same network for the same epochs and validate loss and accuracy after each. The bare loop logs
and saves nothing. `fit` and Lightning also log, keep the best weights, apply a patience that is too long to
fire, and draw their bars, into a buffer. Lightning runs once more with no bar and no training loss logged.
The contenders take turns, and each ratio is the median of the rounds' ratios.

On a GPU they also train a transformer of 300 million weights, in bf16 with AdamW, on random tokens.
It improves at every evaluation, so each has a new best to keep.
"""

import argparse
import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from esmon.settings import Rule
from esmon.train import Mean, digits, fit
from esmon.train.perceptron import accuracy


@dataclass(frozen=True)
class Workload:
    network: Callable
    optimizer: Callable
    train: Iterable
    validation: Iterable
    epochs: int
    device: str
    in_bf16: bool = False


def bare(model, work, folder):
    optimizer, history = work.optimizer(model.to(work.device).parameters()), []
    autocast = partial(torch.autocast, work.device, torch.bfloat16) if work.in_bf16 else nullcontext
    for _ in range(work.epochs):
        model.train()
        for inputs, labels in work.train:
            optimizer.zero_grad()
            with autocast():
                loss = cross_entropy(model(inputs.to(work.device)), labels.to(work.device))
            loss.backward()
            optimizer.step()
        model.eval()
        loss = right = count = 0
        with torch.no_grad(), autocast():
            for inputs, labels in work.validation:
                outputs, labels = model(inputs.to(work.device)), labels.to(work.device)
                loss += cross_entropy(outputs, labels).item() * len(labels)
                right += float(accuracy(outputs, labels)) * len(labels)
                count += len(labels)
        history.append((loss / count, right / count))
    return min(history)[0]


def with_fit(model, work, folder):
    return fit(
        model,
        work.optimizer(model.parameters()),
        work.train,
        work.validation,
        loss_fn=cross_entropy,
        metrics={"accuracy": Mean(accuracy)},
        judged_by="loss",
        rule=Rule(patience=work.epochs),
        logdir=folder,
        epochs=work.epochs,
        device=work.device,
        precision="bf16" if work.in_bf16 else "fp32",
        progress=True,
    ).best_value


class Module(lightning.LightningModule):
    def __init__(self, model, optimizer, is_lean):
        super().__init__()
        self.model, self.optimizer, self.is_lean = model, optimizer, is_lean

    def training_step(self, batch):
        loss = cross_entropy(self.model(batch[0]), batch[1])
        if not self.is_lean:
            self.log("train_loss", loss, on_step=False, on_epoch=True, batch_size=len(batch[1]))
        return loss

    def validation_step(self, batch):
        outputs, labels = self.model(batch[0]), batch[1]
        scores = {"val_loss": cross_entropy(outputs, labels), "val_accuracy": accuracy(outputs, labels)}
        self.log_dict(scores, batch_size=len(labels))

    def configure_optimizers(self):
        return self.optimizer(self.parameters())


def with_lightning(model, work, folder, is_lean=False):
    checkpoint = ModelCheckpoint(monitor="val_loss")
    lightning.Trainer(
        default_root_dir=folder,
        accelerator=work.device,
        devices=1,
        precision="bf16-mixed" if work.in_bf16 else 32,
        max_epochs=work.epochs,
        callbacks=[EarlyStopping("val_loss", patience=work.epochs), checkpoint],
        num_sanity_val_steps=0,
        enable_progress_bar=not is_lean,
        enable_model_summary=False,
    ).fit(Module(model, work.optimizer, is_lean), work.train, work.validation)
    return checkpoint.best_model_score.item()


def on_digits(batch_size, in_memory, epochs, device):
    train, validation, _ = digits.splits(batch_size, label_noise=0)
    if not in_memory:
        train = DataLoader(TensorDataset(*train.tensors), batch_size, shuffle=True)
        validation = DataLoader(TensorDataset(*validation.tensors), batch_size)
    sgd = partial(torch.optim.SGD, lr=0.02, momentum=0.9)
    return Workload(partial(digits.network, 128), sgd, train, validation, epochs, device)


def transformer():
    block = nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0, batch_first=True, norm_first=True)
    blocks = nn.TransformerEncoder(block, 24, enable_nested_tensor=False)
    return nn.Sequential(nn.Embedding(1000, 1024), blocks, nn.Flatten(), nn.Linear(256 * 1024, 2))


def on_tokens(device):
    """Epochs of 50 steps, on 32 texts of 256 tokens each. It is validated on some of the training batches."""
    tokens = torch.randint(1000, (50, 32, 256), generator=torch.Generator().manual_seed(0))
    batches = [(batch, batch[:, 0] % 2) for batch in tokens]
    adamw = partial(torch.optim.AdamW, lr=2e-6)
    train, validation = DataLoader(batches, None), DataLoader(batches[:10], None)
    return Workload(transformer, adamw, train, validation, 4, device, in_bf16=True)


def timed(contender, work):
    torch.manual_seed(0)
    with torch.device(work.device):
        model = work.network()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        began = time.perf_counter()
        best = contender(model, work, folder)
        return time.perf_counter() - began, best


def compare(name, work, rounds):
    contenders = (bare, with_fit, with_lightning, partial(with_lightning, is_lean=True))
    for contender in contenders:
        timed(contender, replace(work, epochs=1))
    turns = [[timed(contender, work) for contender in contenders] for _ in range(rounds)]
    seconds, bests = np.array(turns).T  # each by contender and round
    print(f"{name} (load average {os.getloadavg()[0]:.1f}): fit {np.median(seconds[1]):.2f} s")
    for other, row in (("bare loop", 0), ("Lightning", 2), ("lean Lightning", 3)):
        least, middle, most = np.percentile(seconds[1] / seconds[row], [0, 50, 100])
        ratio = f"fit takes {middle:.2f} of that ({least:.2f} to {most:.2f})"
        print(f"  {other:15}{np.median(seconds[row]):6.2f} s; {ratio}", flush=True)
    tolerance = 0.05 if work.in_bf16 else 1e-6
    assert np.allclose(*bests[:2], rtol=tolerance), (
        f"fit and the bare loop must do the same training: {bests}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--epochs", type=int, default=100, help="on the digits")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)

    if options.device != "cpu":
        compare("transformer", on_tokens(options.device), options.rounds)
    torch.set_num_threads(1)
    for name, batch_size, in_memory in (
        ("DataLoader", 64, False),
        ("tensors", 64, True),
        ("tensors", 270, True),
    ):
        work = on_digits(batch_size, in_memory, options.epochs, options.device)
        compare(f"{name}, batches of {batch_size}", work, options.rounds)


if __name__ == "__main__":
    main()
