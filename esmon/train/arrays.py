"""A task from an `.npz` file: classification if its targets are integers or text, else regression."""

import math
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from esmon.errors import EsmonError
from esmon.train.perceptron import WIDTH, accuracy, perceptron
from esmon.train.scoring import Mean
from esmon.train.task import Task

MOST_BYTES = 16 << 30  # unpacked
MOST_CLASSES = 10_000
HELD_OUT = 0.2  # the share of the training rows that stands in for a missing split
FEW_WEIGHTS = 50_000  # in the first layer
SUFFIXES = {"train": ("_train", ""), "val": ("_val", "_valid", "_validation"), "test": ("_test",)}
type Pair = tuple[NDArray[Any], NDArray[Any]]  # inputs and targets
_UNUSABLE = (OSError, EOFError, MemoryError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)


class Affine(nn.Module):
    """A fixed scaling. It is part of the model, so a checkpoint takes and gives the file's own units."""

    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Tensor, shift: Tensor, shift_first: bool) -> None:
        super().__init__()
        self._shift_first = shift_first
        self.register_buffer("scale", scale.clone())
        self.register_buffer("shift", shift.clone())

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.shift) / self.scale if self._shift_first else values * self.scale + self.shift


def task(path: str | Path, width: int = WIDTH) -> Task:
    try:
        splits = _split(_read(Path(path)))
        inputs = {split: _numbers(x, f"the {split} inputs") for split, (x, _) in splits.items()}
        is_regression = splits["train"][1].dtype.kind == "f"
        if is_regression:
            targets = {split: _numbers(y, f"the {split} targets") for split, (_, y) in splits.items()}
        else:
            targets = _classes({split: y for split, (_, y) in splits.items()})
    except _UNUSABLE as error:
        raise EsmonError(f"{path}: {getattr(error, 'strerror', None) or error}") from None

    features, standardise = inputs["train"].shape[1], _moments(inputs["train"])
    restore = _moments(targets["train"]) if is_regression else None
    outputs = targets["train"].shape[1] if is_regression else 1 + max(int(y.max()) for y in targets.values())

    def model(dropout: float = 0) -> nn.Module:
        layers = [Affine(*standardise, shift_first=True), perceptron(features, outputs, width, dropout)]
        return nn.Sequential(*layers, *([Affine(*restore, shift_first=False)] if restore else []))

    data = {split: TensorDataset(inputs[split], targets[split]) for split in splits}
    threads = 1 if features * width < FEW_WEIGHTS else None
    made = partial(
        Task, model, data["train"], data["val"], data.get("test"), scoring_batch_size=1024, threads=threads
    )
    if restore:
        return made(loss_fn=_RelativeError(restore[0]), metrics={"mae": Mean(nn.L1Loss())}, judged_by="loss")
    return made(metrics={"accuracy": Mean(accuracy)})


class _RelativeError(nn.Module):
    """Squared error over the targets' variance, so that a good learning rate does not depend on units."""

    spread: Tensor

    def __init__(self, spread: Tensor) -> None:
        super().__init__()
        self.register_buffer("spread", spread)

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs - targets) / self.spread).square().mean()


def _read(path: Path) -> dict[str, NDArray[Any]]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("not an .npz file, or cut short")
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MOST_BYTES:
            raise ValueError(f"it unpacks to over {MOST_BYTES >> 30} GiB: load it in a task of your own")
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            wanted = {part + suffix for part in "xy" for suffixes in SUFFIXES.values() for suffix in suffixes}
            arrays = {name.lower(): np.asarray(archive[name]) for name in archive if name.lower() in wanted}
            if not arrays.keys() & {"x", "x_train"}:
                found = ", ".join(archive.files[:8]) or "nothing"
                raise ValueError(f"it must hold x and y, or x_train and y_train, but holds {found}")
            return arrays


def _split(arrays: dict[str, NDArray[Any]]) -> dict[str, Pair]:
    """Validation rows come from the training rows if need be, never from the test's."""
    splits: dict[str, Pair] = {}
    for split, suffixes in SUFFIXES.items():
        if (suffix := next((s for s in suffixes if f"x{s}" in arrays or f"y{s}" in arrays), None)) is None:
            continue
        x, y = arrays.get(f"x{suffix}"), arrays.get(f"y{suffix}")
        if x is None or y is None or not (x.ndim and y.ndim and x.size and y.size) or len(x) != len(y):
            raise ValueError(f"x{suffix} and y{suffix} must both be there, with as many rows, and some")
        splits[split] = x, y
        if [x.shape[1:], y.shape[1:]] != [part.shape[1:] for part in splits["train"]]:
            raise ValueError(f"the rows of x{suffix} and y{suffix} must be shaped like the training rows")
        if y.dtype.kind.replace("u", "i") != splits["train"][1].dtype.kind.replace("u", "i"):
            raise ValueError(f"y{suffix} must hold the same kind of values as the training targets")
    missing = [] if "val" in splits else ["val"]
    if splits.keys() == {"train"} and "x" in arrays:  # the file has no splits of its own
        missing.append("test")
    x, y = splits["train"]
    if missing:
        if len(x) < 5:
            raise ValueError(f"{len(x)} rows are too few to split")
        order, size = np.random.default_rng(0).permutation(len(x)), math.floor(HELD_OUT * len(x))
        parts = np.split(order, [size * (place + 1) for place in range(len(missing))])
        splits |= {split: (x[rows], y[rows]) for split, rows in zip([*missing, "train"], parts, strict=True)}
    return splits


def _numbers(array: NDArray[Any], what: str) -> Tensor:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{what} must be real numbers, not {array.dtype}")
    with np.errstate(over="ignore"):
        rows = np.asarray(array, np.float32).reshape(len(array), -1)
    if not np.isfinite(rows).all():
        raise ValueError(f"{what} hold NaN or infinity")
    return torch.from_numpy(rows)


def _classes(labels: dict[str, NDArray[Any]]) -> dict[str, Tensor]:
    """Each label's place among the sorted labels."""
    if any(y.size != len(y) for y in labels.values()):
        raise ValueError("labels must be one to a row; for regression, save the targets as floats")
    classes = np.unique(np.concatenate([y.ravel() for y in labels.values()]))
    most = min(MOST_CLASSES, max(2, sum(map(len, labels.values())) // 2))
    if not 2 <= len(classes) <= most:
        raise ValueError(
            f"there must be from 2 to {most} classes, not {len(classes)}; "
            "for regression, save the targets as floats"
        )
    return {split: torch.from_numpy(classes.searchsorted(y.ravel())) for split, y in labels.items()}


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    spread, mean = torch.std_mean(rows, dim=0, correction=0)
    return spread.where(spread > 0, 1), mean
