"""The built-in task: scikit-learn's 1,797 handwritten digits of 8x8 pixels, which need no download."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

PIXELS, CLASSES = 64, 10
HELD_OUT = 360  # images for validation, and as many for the test


@dataclass(frozen=True)
class Batches:
    """A loader for tensors that are in memory: it cuts whole batches, where a DataLoader gathers rows."""

    images: Tensor
    labels: Tensor
    size: int
    shuffle: bool = False
    least_seconds: float = 0  # a pass takes at least this long

    def __len__(self) -> int:
        return -(-len(self.labels) // self.size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        began = time.monotonic()
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.labels))
        for done, rows in enumerate(torch.split(order, self.size), start=1):
            if (early := began + self.least_seconds * done / len(self) - time.monotonic()) > 0:
                time.sleep(early)
            yield self.images[rows], self.labels[rows]


def splits(batch_size: int, label_noise: float, epoch_seconds: float = 0) -> tuple[Batches, Batches, Batches]:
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
        Batches(images[train], labels[train], batch_size, shuffle=True, least_seconds=epoch_seconds),
        Batches(images[validation], labels[validation], HELD_OUT),
        Batches(images[test], labels[test], HELD_OUT),
    )


def network(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(PIXELS, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, CLASSES)
    )


def accuracy(outputs: Tensor, labels: Tensor) -> Tensor:
    # argmax picks a class even among NaNs, and a diverged model must not score by that luck.
    return ((outputs.argmax(1) == labels) & outputs.isfinite().all(1)).float().mean()
