"""`best.pt` and `last.pt`. Both load with `weights_only=True`, and hold the weights under "model"."""

import copy
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from io import BufferedWriter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from esmon.errors import EsmonError
from esmon.keeper import Best

BEST, LAST = "best.pt", "last.pt"


class TorchWeights:
    """The keeper's spare copy of a torch module, held on the host."""

    filename = BEST

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._spare: dict[str, Any] = {}

    def copy(self) -> None:
        state = self._model.state_dict()  # changed in place, to keep the versions that it carries
        for name, part in state.items():
            state[name] = part.to("cpu", copy=True) if isinstance(part, Tensor) else copy.deepcopy(part)
        self._spare = state

    def restore(self) -> None:
        self._model.load_state_dict(self._spare)

    def write(self, file: BufferedWriter, best: Best) -> None:
        write(file, {"model": self._spare, **asdict(best)})

    def read(self, path: Path) -> Best:
        with resuming_from(path) as saved:
            self._spare = saved.pop("model")
            return Best(**saved)


def write(file: BufferedWriter, state: Mapping[str, Any]) -> None:
    try:
        torch.save(_plain(state), file)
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
    except (
        OSError,
        EOFError,
        pickle.UnpicklingError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        cause = " ".join(str(error).split())[:200]
        raise EsmonError(f"cannot resume from {path}: {type(error).__name__}: {cause}") from error


def _plain(state: Any) -> Any:
    """A schedule that calls numpy leaves numpy numbers in its optimizer, which `weights_only` refuses."""
    if isinstance(state, np.generic):
        return state.item()
    if isinstance(state, dict):
        state = copy.copy(state)
        for key, part in state.items():
            state[key] = _plain(part)
    elif type(state) in (list, tuple):
        return type(state)(map(_plain, state))
    return state
