"""`fit` against a bare torch loop and against Lightning, on the digits task.

python benchmarks/harness.py [--rounds N] [--epochs N]

All train the same network for the same epochs and validate loss and accuracy after each. The bare loop logs
and saves nothing. `fit` and Lightning also log, keep the best weights, apply a patience that is too long to
fire, and draw their bars, into a buffer. Lightning runs once more with no bar and no training loss logged.
The contenders take turns, and each ratio is the median of the rounds' ratios.
"""

import argparse
import logging
import os
import tempfile
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from esmon.settings import Rule
from esmon.train import Mean, digits, fit
from esmon.train.perceptron import accuracy


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)


def bare(model, train, validation, epochs, folder):
    optimizer, history = sgd(model), []
    for _ in range(epochs):
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            cross_entropy(model(images), labels).backward()
            optimizer.step()
        model.eval()
        loss = right = count = 0
        with torch.no_grad():
            for images, labels in validation:
                outputs, count = model(images), count + len(labels)
                loss += cross_entropy(outputs, labels).item() * len(labels)
                right += accuracy(outputs, labels) * len(labels)
        history.append((loss / count, right / count))
    return min(history)[0]


def with_fit(model, train, validation, epochs, folder):
    judging = {"metrics": {"accuracy": Mean(accuracy)}, "judged_by": "loss", "rule": Rule(patience=epochs)}
    options = {"logdir": folder, "epochs": epochs, "device": "cpu", "progress": True}
    return fit(model, sgd(model), train, validation, loss_fn=cross_entropy, **judging, **options).best_value


class Module(lightning.LightningModule):
    def __init__(self, model, is_lean):
        super().__init__()
        self.model, self.is_lean = model, is_lean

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
        return sgd(self.model)


def with_lightning(model, train, validation, epochs, folder, is_lean=False):
    checkpoint = ModelCheckpoint(monitor="val_loss")
    lightning.Trainer(
        default_root_dir=folder,
        accelerator="cpu",
        max_epochs=epochs,
        callbacks=[EarlyStopping("val_loss", patience=epochs), checkpoint],
        num_sanity_val_steps=0,
        enable_progress_bar=not is_lean,
        enable_model_summary=False,
    ).fit(Module(model, is_lean), train, validation)
    return checkpoint.best_model_score.item()


def loaders(batch_size, in_memory):
    train, validation, _ = digits.splits(batch_size, label_noise=0)
    if in_memory:
        return train, validation
    train, validation = TensorDataset(*train.tensors), TensorDataset(*validation.tensors)
    return DataLoader(train, batch_size, shuffle=True), DataLoader(validation, batch_size)


def timed(contender, data, epochs):
    torch.manual_seed(0)
    model = digits.network(128)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        began = time.perf_counter()
        best = contender(model, *data, epochs, folder)
        return time.perf_counter() - began, best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--epochs", type=int, default=100)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)

    contenders = (bare, with_fit, with_lightning, partial(with_lightning, is_lean=True))
    for name, data in {
        "DataLoader, batches of 64": loaders(64, in_memory=False),
        "tensors, batches of 64": loaders(64, in_memory=True),
        "tensors, batches of 270": loaders(270, in_memory=True),
    }.items():
        for contender in contenders:
            timed(contender, data, epochs=2)
        rounds = [
            [timed(contender, data, options.epochs) for contender in contenders]
            for _ in range(options.rounds)
        ]
        seconds, bests = np.array(rounds).T  # each by contender and round
        assert np.allclose(bests[0], bests[1], rtol=1e-6), "fit and the bare loop must do the same training"
        print(f"{name} (load average {os.getloadavg()[0]:.1f}): fit {np.median(seconds[1]):.2f} s")
        for other, row in (("bare loop", 0), ("Lightning", 2), ("lean Lightning", 3)):
            least, middle, most = np.percentile(seconds[1] / seconds[row], [0, 50, 100])
            ratio = f"fit takes {middle:.2f} of that ({least:.2f} to {most:.2f})"
            print(f"  {other:15}{np.median(seconds[row]):6.2f} s; {ratio}", flush=True)


if __name__ == "__main__":
    main()
