"""What the harness must know of loaders. One that has to change is copied first."""

import copy
from collections.abc import Iterable, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset, default_collate

from esmon.keeper.workers import shielded

type Loader = Iterable[Any]


def length(loader: Loader) -> int | None:
    with suppress(TypeError):  # a DataLoader has __len__ even when its stream of data has no length
        return len(loader) if isinstance(loader, Sized) else None
    return None


def set_epoch(loader: Loader, epoch: int) -> None:
    """Without this, a DistributedSampler deals the same order in every epoch."""
    for part in _parts(loader):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)


def generators(loader: Loader) -> list[torch.Generator]:
    found = (getattr(part, "generator", None) for part in _parts(loader))
    return [generator for generator in found if isinstance(generator, torch.Generator)]


def wake(loader: Loader) -> None:
    """Start persistent workers, which draw a seed in their first pass and in no other."""
    if getattr(loader, "persistent_workers", False):
        iter(loader)


def for_training(loader: Loader) -> Loader:
    """The same batches: faster from tensors in memory, and from workers that outlive a signal to the job."""
    if not isinstance(loader, DataLoader):
        return loader
    changes: dict[str, object] = {}
    if tensors := _tensors_stacked_by(loader):
        changes |= {"dataset": _WholeBatches(*tensors), "collate_fn": list}
    if loader.num_workers:
        changes["worker_init_fn"] = shielded(loader.worker_init_fn)
    return _changed(loader, **changes) if changes else loader


def for_scoring(loader: Loader) -> Loader:
    """Also with each example on just one rank. To level shards, DistributedSampler repeats or drops some."""
    loader = for_training(loader)
    if not isinstance(loader, DataLoader):
        return loader
    sampler: Any = getattr(loader.batch_sampler, "sampler", loader.sampler)
    if type(sampler).__iter__ is not DistributedSampler.__iter__:
        return loader
    shard = range(sampler.rank, len(sampler.dataset), sampler.num_replicas)
    batch_sampler = None if loader.batch_sampler is None else _changed(loader.batch_sampler, sampler=shard)
    return _changed(loader, sampler=shard, batch_sampler=batch_sampler)


def rows_of(tensors: Sequence[torch.Tensor], rows: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tuple(tensor.index_select(0, rows.to(tensor.device)) for tensor in tensors)


class _WholeBatches(TensorDataset):
    """Cuts a batch from each tensor at once, where a DataLoader would take each row and stack them."""

    def __getitems__(self, rows: Sequence[int]) -> tuple[torch.Tensor, ...]:
        return rows_of(self.tensors, torch.from_numpy(np.array(rows, np.int64)))


def _tensors_stacked_by(loader: DataLoader[Any]) -> tuple[torch.Tensor, ...]:
    """Its data, if all that it does is to stack rows of dense tensors."""
    data = loader.dataset
    is_plain = type(loader) is DataLoader and loader.collate_fn is default_collate
    if not is_plain or loader.batch_sampler is None or type(data) is not TensorDataset:
        return ()
    return data.tensors if all(part.layout is torch.strided for part in data.tensors) else ()


def _parts(loader: Loader) -> list[Any]:
    batch_sampler = getattr(loader, "batch_sampler", None)
    sampler = getattr(batch_sampler, "sampler", getattr(loader, "sampler", None))
    return [loader, getattr(loader, "dataset", None), batch_sampler, sampler]


def _changed(original: Any, **changes: object) -> Loader:
    """A copy keeps a subclass's ways, which a new DataLoader would not."""
    changed: Loader = copy.copy(original)
    vars(changed).update(changes, _iterator=None)
    return changed
