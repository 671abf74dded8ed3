"""The built-in task: scikit-learn's 1,797 handwritten digits of 8x8 pixels, which need no download."""

from functools import partial

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

from esmon.train.perceptron import WIDTH, accuracy, perceptron
from esmon.train.scoring import Mean
from esmon.train.task import Batches, Task

PIXELS, CLASSES = 64, 10
HELD_OUT = 360  # images for validation, and as many for the test


def task(width: int = WIDTH, label_noise: float = 0) -> Task:
    """Judged by the loss: on 360 images, accuracy ties too often to tell the best weights."""
    train, validation, test = (TensorDataset(*split.tensors) for split in splits(HELD_OUT, label_noise))
    return Task(
        partial(network, width),
        train,
        validation,
        test,
        metrics={"accuracy": Mean(accuracy)},
        judged_by="loss",
        scoring_batch_size=HELD_OUT,
        threads=1,
    )


def network(width: int, dropout: float = 0) -> nn.Module:
    return perceptron(PIXELS, CLASSES, width, dropout)


def splits(batch_size: int, label_noise: float) -> tuple[Batches, Batches, Batches]:
    """Training, validation and test batches. The split ignores the seed, so that runs can be compared.

    A share `label_noise` of the training labels is drawn at random. Learning those by heart is what
    makes the model overfit; validation and test labels are true.
    """
    pixels, digits = load_digits(return_X_y=True)
    fixed = torch.Generator().manual_seed(0)
    order = torch.randperm(len(digits), generator=fixed)
    images, labels = torch.tensor(pixels, dtype=torch.float32), torch.tensor(digits, dtype=torch.int64)
    train, validation, test = order[: -2 * HELD_OUT], order[-2 * HELD_OUT : -HELD_OUT], order[-HELD_OUT:]
    images = images - images[train].mean(0)
    images = images / images[train].std()
    noisy = train[: round(label_noise * len(train))]
    labels[noisy] = torch.randint(CLASSES, (len(noisy),), generator=fixed)
    return (
        Batches((images[train], labels[train]), batch_size, shuffle=True),
        Batches((images[validation], labels[validation]), HELD_OUT),
        Batches((images[test], labels[test]), HELD_OUT),
    )
