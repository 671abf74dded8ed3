"""The stopping rule's settings."""

import math
from dataclasses import dataclass
from typing import Literal

from esmon.errors import EsmonError

Mode = Literal["min", "max"]


@dataclass(frozen=True)
class Delta:
    """The least gain that counts as an improvement."""

    amount: float
    relative: bool = False  # a share of the reference's size, not a difference

    def __post_init__(self) -> None:
        if not 0 <= self.amount < math.inf:
            raise EsmonError(f"min-delta must be zero or more, not {self}")

    @classmethod
    def parse(cls, text: str) -> "Delta":
        """Read `0.001` or `0.1%`."""
        try:
            number = float(text.removesuffix("%"))
        except ValueError:
            raise EsmonError(f"min-delta must be like 0.001 or 0.1%, not {text!r}") from None
        return cls(number / 100, relative=True) if text.endswith("%") else cls(number)

    def at(self, reference: float) -> float:
        return self.amount * abs(reference) if self.relative else self.amount

    def __str__(self) -> str:
        return f"{self.amount * 100:g}%" if self.relative else f"{self.amount:g}"


@dataclass(frozen=True)
class Rule:
    """What to judge, and how long to wait for it to improve."""

    metric: str | None = None  # None: the job's own, else a validation score, else a validation loss
    mode: Mode | None = None  # None: from the metric's name
    patience: int | Literal["auto"] = "auto"  # evaluations in a row without an improvement
    min_delta: Delta | float | None = None  # None: zero, or a tiny relative gain under "auto"
    warmup: int = 0  # first evaluations that use up no patience
    test_is_validation: bool = False  # allow judging by a test-set metric

    def __post_init__(self) -> None:
        if self.patience != "auto" and not (isinstance(self.patience, int) and self.patience >= 1):
            raise EsmonError(f"patience must be 'auto' or a whole number from 1, not {self.patience!r}")
        if self.warmup < 0:
            raise EsmonError(f"warmup must be zero or more, not {self.warmup}")
        if self.mode not in (None, "min", "max"):
            raise EsmonError(f"mode must be 'min' or 'max', not {self.mode!r}")
        if isinstance(self.min_delta, int | float):
            object.__setattr__(self, "min_delta", Delta(self.min_delta))

    def __str__(self) -> str:
        delta = "" if self.min_delta is None else f", δ {self.min_delta}"
        warmup = f", warm-up {self.warmup}" if self.warmup else ""
        return f"patience {self.patience}{delta}{warmup}"
