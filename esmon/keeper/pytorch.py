"""What the keeper needs of torch, for the harness and the callbacks alike: ranks, weights and rate cuts."""

import copy
import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from io import BufferedWriter
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from esmon.errors import EsmonError
from esmon.keeper.best import Best, Misfit
from esmon.keeper.ranks import ALONE, Ranks
from esmon.keeper.renaming import rename, unparametrize

_UNREADABLE = (OSError, EOFError, pickle.UnpicklingError, RuntimeError, LookupError, TypeError, ValueError)


class TorchRanks:
    """Talks over a gloo group of its own, on the host, so it never waits for a GPU or disturbs its queue."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._group = cast(dist.ProcessGroup, dist.new_group(backend="gloo"))

    def share[T](self, value: T) -> T:
        box = [value]
        dist.broadcast_object_list(box, src=0, group=self._group)
        return box[0]

    def gather[T](self, value: T) -> list[T]:
        values = [value] * self.size
        dist.all_gather_object(values, value, group=self._group)
        return values


def ranks() -> Ranks:
    """The ranks of the default process group, or ALONE if there is none. Call it on every rank."""
    is_shared = dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1
    return TorchRanks() if is_shared else ALONE


class TorchWeights:
    """A module that is whole on every rank. Pass it unwrapped, so that the file has its own names.

    The file loads with `weights_only=True`. It holds the weights under "model", beside Best's fields.
    A weight that training goes on to prune or compile keeps the name that it had at the start.
    With `skip_frozen`, parameters that take no gradient are left out, as suits adapters on a large model.
    """

    def __init__(
        self, model: nn.Module, ranks: Ranks = ALONE, filename: str = "best.pt", skip_frozen: bool = False
    ) -> None:
        self.filename, self._model, self._ranks = filename, model, ranks
        self._frozen = set(self._parameters()) if skip_frozen else set()
        self._first_names = set(self._state())

    def copy(self) -> dict[str, Any]:
        state = self._state()
        for name in _unmade(state):
            del state[name]
        return rename(to_host(state), self._first_names)

    def restore(self, snapshot: dict[str, Any] | None) -> None:
        names = self._ranks.share(list(snapshot or ()))
        self._frozen.difference_update(names)
        unparametrize(self._model, names)
        state = self._state()  # changed in place, to keep the versions that it carries
        fitted = rename(dict(snapshot or {}), state)
        if stranger := self._ranks.share(_stranger(fitted, state)):
            raise Misfit(f"only one of the two has {stranger}")
        own = self._parameters() | dict(self._model.named_buffers(remove_duplicate=False))
        # Rank 0's, buffers too, and a part at a time, so that the whole is never in transit at once.
        for name in self._ranks.share(list(fitted)):
            part: Any = self._ranks.share(fitted.get(name))
            if name in own and not is_lazy(own[name]) and state[name].shape != part.shape:  # it has grown
                own[name].data = own[name].new_empty(part.shape)
            state[name] = part
        self._model.load_state_dict(state, strict=not self._frozen)

    def write(self, file: BufferedWriter, snapshot: dict[str, Any], best: Best) -> None:
        write(file, {"model": snapshot, **asdict(best)})

    def read(self, path: Path) -> tuple[dict[str, Any], Best]:
        with resuming_from(path) as saved:
            return self.checked(saved.pop("model")), Best(**saved)

    def checked(self, snapshot: dict[str, Any]) -> dict[str, Any]:
        self._frozen.difference_update(snapshot)
        state = self._state()
        if stranger := _stranger(rename(snapshot, state), state):
            raise ValueError(f"it is another model's: only one of the two has {stranger}")
        return snapshot

    def _parameters(self) -> dict[str, Tensor]:
        return dict(self._model.named_parameters(remove_duplicate=False))

    def _state(self) -> dict[str, Any]:
        state = self._model.state_dict()
        if self._frozen:  # training may thaw some
            self._frozen -= {name for name, part in self._parameters().items() if part.requires_grad}
            for name in list(state):
                if not self._frozen.isdisjoint(accumulate(name.split("."), "{}.{}".format)):
                    del state[name]  # also what a quantised weight files under its name
        return state


def _unmade(state: Mapping[str, Any]) -> set[str]:
    """The weights of lazy layers that have never run."""
    return {name for name, part in state.items() if is_lazy(part)}


def _stranger(snapshot: Mapping[str, Any], state: Mapping[str, Any]) -> str | None:
    return min((snapshot.keys() ^ state.keys()) - _unmade(state), default=None)


class RateCuts:
    """A keeper's `on_cut`. It scales the rate for the length of each `optimizer.step()` only.

    So a scheduler and a checkpoint see the job's own rate: neither can undo a cut, nor compound it.
    """

    def __init__(self, optimizers: Iterable[Optimizer]) -> None:
        self._optimizers, self._scale = list(optimizers), 1.0
        self._own_rates: list[tuple[dict[str, Any], Any]] = []
        self._hooks: list[Any] = []

    def __call__(self, scale: float) -> None:
        self.remove()
        self._scale = scale
        for optimizer in self._optimizers:
            self._hooks.append(optimizer.register_step_pre_hook(self._lower))
            self._hooks.append(optimizer.register_step_post_hook(self._put_back))

    def remove(self) -> None:
        """Leave the optimizers as they were found. Call it when training ends."""
        self._put_back()
        while self._hooks:
            self._hooks.pop().remove()

    def _lower(self, optimizer: Optimizer, *arguments: object) -> None:
        self._put_back()  # a step that raised, or that calls its parent class's, has not done so
        for group in optimizer.param_groups:
            if group.get("lr") is not None:
                self._own_rates.append((group, group["lr"]))
                group["lr"] = group["lr"] * self._scale

    def _put_back(self, *arguments: object) -> None:
        while self._own_rates:
            group, rate = self._own_rates.pop()
            group["lr"] = rate


def to_host[T](state: T) -> T:
    """A copy of nested state on the host, which further training cannot change."""
    if isinstance(state, Tensor):
        return cast(T, state.detach().to("cpu", copy=True))
    if isinstance(state, np.generic):  # a schedule that calls numpy leaves these, and `weights_only` refuses
        return cast(T, state.item())
    if isinstance(state, dict):
        copied = copy.copy(state)
        for key, part in state.items():
            copied[key] = to_host(part)
        return cast(T, copied)
    if isinstance(state, list | tuple) and type(state) in (list, tuple):
        return cast(T, type(state)(map(to_host, state)))
    return state if state is None or isinstance(state, int | float | str) else copy.deepcopy(state)


def write(file: BufferedWriter, state: Mapping[str, Any]) -> None:
    """`torch.save`, for `Keeper.save`. `state` comes from `to_host`."""
    try:
        torch.save(state, file)
    except RuntimeError as error:
        # After a failed write, torch fails again as it closes its archive, and that hides the full disk.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise


@contextmanager
def resuming_from(path: Path) -> Iterator[dict[str, Any]]:
    """The checkpoint at `path`. One that is damaged, foreign or another model's is a one-line error."""
    try:
        yield torch.load(path, map_location="cpu", weights_only=True)
    except _UNREADABLE as error:
        cause = " ".join(str(error).split())[:200]
        raise EsmonError(f"cannot resume from {path}: {type(error).__name__}: {cause}") from error
