"""What "best" means, and what a framework must supply so that its best weights can be kept."""

import math
from dataclasses import dataclass
from io import BufferedWriter
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from esmon.errors import EsmonError
from esmon.settings import Mode
from esmon.vocabulary import role_of


@dataclass(frozen=True)
class Best:
    metric: str
    mode: Mode
    step: int
    value: float  # as logged

    def is_beaten_by(self, value: float) -> bool:
        return math.isfinite(value) and (value < self.value if self.mode == "min" else value > self.value)


class Misfit(EsmonError):
    """Training has changed the model's layers, so that it cannot take a snapshot back."""


class Weights(Protocol):
    """A framework's model. A snapshot is a copy of its weights on the host, which nothing changes again."""

    filename: str

    def copy(self) -> Any:
        """A snapshot of the model. Called on rank 0 alone."""

    def restore(self, snapshot: Any) -> None:
        """Make the model equal to `snapshot`, or raise Misfit. Every rank but rank 0 is given None."""

    def write(self, file: BufferedWriter, snapshot: Any, best: Best) -> None:
        """Write both together, so that no crash can part them. Called off the training thread."""

    def read(self, path: Path) -> tuple[Any, Best]:
        """What `write` wrote. Raises EsmonError if the file is damaged, or is another model's."""


def direction_of(metric: str, mode: Mode | None = None) -> Mode:
    mode = mode or role_of(metric).mode
    if mode not in ("min", "max"):
        raise EsmonError(f"cannot tell whether a lower or a higher {metric} is better: give mode, min or max")
    return mode


def as_logged(value: float) -> float:
    """Event files hold float32, and a job must rank its evaluations as a reader of its log will."""
    with np.errstate(over="ignore"):
        return float(np.float32(float(value)))
