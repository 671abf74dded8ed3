"""What `best.pt` holds: the model, and the loss too if training moves that, as in metric learning."""

from dataclasses import asdict
from io import BufferedWriter
from pathlib import Path
from typing import Any

from torch import nn

from esmon.keeper import Best, Ranks, Weights
from esmon.keeper.pytorch import TorchWeights, resuming_from, write


def weights_of(model: nn.Module, loss_fn: object, ranks: Ranks) -> Weights:
    if isinstance(loss_fn, nn.Module):
        trained = {part for part in loss_fn.parameters() if part.requires_grad}
        if trained.difference(model.parameters()):
            return ModelAndLoss(TorchWeights(model, ranks), TorchWeights(loss_fn, ranks))
    return TorchWeights(model, ranks)


class ModelAndLoss:
    def __init__(self, model: TorchWeights, loss_fn: TorchWeights) -> None:
        self.filename, self._parts = model.filename, {"model": model, "loss_fn": loss_fn}

    def copy(self) -> dict[str, Any]:
        return {name: part.copy() for name, part in self._parts.items()}

    def restore(self, snapshot: dict[str, Any] | None) -> None:
        for name, part in self._parts.items():
            part.restore(snapshot and snapshot[name])

    def write(self, file: BufferedWriter, snapshot: dict[str, Any], best: Best) -> None:
        write(file, snapshot | asdict(best))

    def read(self, path: Path) -> tuple[dict[str, Any], Best]:
        with resuming_from(path) as saved:
            saved.setdefault("loss_fn", self._parts["loss_fn"].copy())  # a file may hold the model alone
            snapshot = {name: part.checked(saved.pop(name)) for name, part in self._parts.items()}
            return snapshot, Best(**saved)
