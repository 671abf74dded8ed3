"""What the harness's tests share: a tiny job, and ways to disturb it and to read its log."""

import multiprocessing
import os
import random
import time
from itertools import count

import numpy as np
import torch
from hardware import DEVICE
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset, TensorDataset

from esmon.logs.library import Library
from esmon.train import fit

BATCHES = 4  # an epoch
torch.set_num_threads(1)  # on a busy machine, threads spend their time waiting for each other


def examples(rows, seed):
    """One telling feature among many, so that a small network learns and then overfits."""
    inputs = torch.randn(rows, 21, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs[:, :20], (inputs[:, 0] + 0.7 * inputs[:, 20] > 0).long())


TRAIN, VALIDATION, TEST = examples(64, 0), examples(101, 1), examples(50, 2)


class Jittered(Dataset):
    """The training set, augmented by each of the global random generators."""

    def __len__(self):
        return len(TRAIN)

    def __getitem__(self, row):
        inputs, target = TRAIN[row]
        return inputs + 0.1 * (torch.randn(20) + np.random.normal() + random.random()), target


def network(width=32):
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    return nn.Sequential(nn.Linear(20, width), nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, 2))


def sgd(weights, lr=0.05):
    return torch.optim.SGD(weights, lr, momentum=0.9)


def run(logdir, model=None, *, make=sgd, schedule=None, train=None, val=None, at=None, **options):
    """`at` maps steps to what is done in them, once the weights have moved."""
    model = model or network()
    optimizer, steps = make(model.parameters()), iter(range(1, 10**9))
    optimizer.register_step_post_hook(lambda *_: (at or {}).get(next(steps), lambda: None)() and None)
    return fit(
        model,
        optimizer,
        DataLoader(TRAIN, 16, shuffle=True) if train is None else train,
        DataLoader(VALIDATION, 50) if val is None else val,
        logdir=logdir,
        scheduler=schedule and schedule(optimizer),
        **{"device": DEVICE, "epochs": 20, "loss_fn": cross_entropy, **options},
    )


@torch.no_grad()
def measure(model, data, measure=cross_entropy):
    inputs, targets = data.tensors
    return float(measure(model.cpu().eval()(inputs), targets))


def model_in(checkpoint):
    model = network()
    model.load_state_dict(torch.load(checkpoint, weights_only=True)["model"])
    return model


def curves(folder):
    """Every series' current points, as esmon reads them."""
    library = Library([folder], once=True)
    library.refresh()
    (found,) = library.runs.values()
    series = (found.series[name].current for name in found.series)
    return {one.name: list(zip(one.steps.tolist(), one.values.tolist(), strict=True)) for one in series}


def run_until_killed(logdir, evaluated):
    """In a child process. Every evaluation is a new best, and both checkpoints are written all the time."""
    from esmon.keeper import scribe
    from esmon.train import last

    scribe.REST_SECONDS = 0
    last.SECONDS_AFTER_EVALUATION = last.SECONDS_IN_TRAINING = 0
    last.MOST_TIME_COPYING = float("inf")
    creep(logdir, epochs=10**6, resume=True, on_evaluation=lambda *_: evaluated.send(None))


def creep(logdir, **options):
    return run(logdir, make=lambda weights: sgd(weights, 1e-4), evaluate_every=3, **options)


def run_with_workers(logdir, method, number=None, at_batch=None):
    """In a child process. The signal goes to the whole job, workers too, as Slurm's or a terminal's does.

    Each epoch has 8 batches of training and 11 of validation.
    """
    os.setpgrp()
    multiprocessing.set_forkserver_preload(["torch._dynamo", "esmon.train"])
    workers = {"num_workers": 1, "multiprocessing_context": method}
    train = DataLoader(Jittered(), 8, shuffle=True, **workers)
    val = DataLoader(VALIDATION, 10, persistent_workers=True, **workers)
    batches = count(1)

    def loss_fn(outputs, targets):
        if next(batches) == at_batch:
            os.killpg(0, number)
            time.sleep(0.5)  # a fork server that has torch loaded is slow to die
        return cross_entropy(outputs, targets)

    try:
        run(logdir, train=train, val=val, loss_fn=loss_fn, epochs=2, resume=True)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
