"""A task: the model, the data and the measures that `esmon train` and `esmon tune` work on."""

import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, TensorDataset

from esmon.errors import EsmonError
from esmon.keeper import Ranks
from esmon.settings import Mode
from esmon.train import loaders
from esmon.train.batches import Forward, plain_forward
from esmon.train.scoring import Metrics


@dataclass(frozen=True)
class Task:
    """What the function of `--task module:function` returns. The fields that `fit` shares mean the same."""

    model: Callable[..., nn.Module]  # makes a new one; given `dropout` if it takes that
    train: Dataset[Any]
    validation: Dataset[Any]
    test: Dataset[Any] | None = None
    loss_fn: Callable[[Any, Any], Tensor] = nn.functional.cross_entropy
    metrics: Metrics = field(default_factory=dict)
    judged_by: str | None = None
    mode: Mode | None = None
    forward: Forward = plain_forward
    batch_size: int = 64  # unless the command line gives one
    scoring_batch_size: int | None = None  # for validation and the test; default: as for training
    loader_options: Mapping[str, Any] = field(default_factory=dict)  # such as num_workers or collate_fn
    threads: int | None = None  # torch's; on a tiny model more than one are slower, and crowd out other jobs

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module) or not callable(self.model):
            raise EsmonError(
                "a task's model must be a class or function that makes one: each run starts anew"
            )
        if any(isinstance(data, DataLoader) for data in (self.train, self.validation, self.test)):
            raise EsmonError("a task has data sets, not loaders: put their arguments in loader_options")

    def new_model(self, dropout: float | None) -> nn.Module:
        if dropout is None:
            return self.model()
        if "dropout" not in inspect.signature(self.model).parameters:
            raise EsmonError("--dropout needs a task whose model takes an argument named dropout")
        return self.model(dropout=dropout)

    def loader(
        self, data: Any, size: int, ranks: Ranks, shuffle: bool = False, seed: int = 0
    ) -> loaders.Loader:
        """This rank's share of `data`. A stream has to shuffle and shard itself."""
        if isinstance(data, IterableDataset):
            return DataLoader(data, size, **self.loader_options)
        if ranks.size > 1:
            sampler: Any = DistributedSampler(data, ranks.size, ranks.rank, shuffle, seed)
            return DataLoader(data, size, sampler=sampler, **self.loader_options)
        if type(data) is TensorDataset and not self.loader_options:
            return Batches(data.tensors, size, shuffle)
        return DataLoader(data, size, shuffle, **self.loader_options)


@dataclass(frozen=True)
class Batches:
    """A loader for tensors that are in memory: it cuts whole batches, where a DataLoader gathers rows."""

    tensors: tuple[Tensor, ...]
    size: int
    shuffle: bool = False

    def __len__(self) -> int:
        return -(-len(self.tensors[0]) // self.size)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.tensors[0]))
        for rows in torch.split(order, self.size) if len(order) else ():
            yield loaders.rows_of(self.tensors, rows)


@dataclass(frozen=True)
class Paced:
    """A loader whose every pass takes at least `seconds`, so that a person can watch."""

    loader: Any
    seconds: float

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        began = time.monotonic()
        for done, batch in enumerate(self.loader, start=1):
            time.sleep(max(0, began + self.seconds * done / len(self) - time.monotonic()))
            yield batch

    def set_epoch(self, epoch: int) -> None:
        loaders.set_epoch(self.loader, epoch)
