"""The stopping rule's settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple, get_args

from esmon.errors import EsmonError

Mode = Literal["min", "max"]
Framework = Literal["keras", "lightning", "transformers"]


@dataclass(frozen=True)
class Delta:
    """The least gain that counts as an improvement."""

    amount: float
    relative: bool = False  # a share of the reference's size, not a difference

    def __post_init__(self) -> None:
        if not 0 <= self.amount < math.inf:
            raise EsmonError(f"min-delta must be zero or more, not {self}")

    @classmethod
    def parse(cls, text: str) -> Delta:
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
    like: Framework | None = None  # reproduce that framework's own stop and best
    on_plateau: Literal["stop", "cut-lr"] = "stop"
    lr_factor: float = 0.5  # what a cut multiplies the learning rate by
    lr_floor: float = 1 / 1024  # the product of the factors at which the next plateau stops the run

    def __post_init__(self) -> None:
        if self.patience != "auto" and not (isinstance(self.patience, int) and self.patience >= 1):
            raise EsmonError(f"patience must be 'auto' or a whole number from 1, not {self.patience!r}")
        if self.warmup < 0:
            raise EsmonError(f"warmup must be zero or more, not {self.warmup}")
        _check_choice("mode", self.mode, (None, *get_args(Mode)))
        _check_choice("like", self.like, (None, *get_args(Framework)))
        _check_choice("on-plateau", self.on_plateau, ("stop", "cut-lr"))
        for name, share in (("lr-factor", self.lr_factor), ("lr-floor", self.lr_floor)):
            if not 0 < share < 1:
                raise EsmonError(f"{name} must be between 0 and 1, not {share:g}")
        if isinstance(self.min_delta, int | float):
            object.__setattr__(self, "min_delta", Delta(self.min_delta))

    @property
    def is_auto(self) -> bool:
        """Whether holds apply. With `like`, "auto" is that framework's own default patience."""
        return self.patience == "auto" and not self.like

    def __str__(self) -> str:
        delta = "" if self.min_delta is None else f", δ {self.min_delta}"
        warmup = f", warm-up {self.warmup}" if self.warmup else ""
        like = f", like {self.like}" if self.like else ""
        cuts = f", cut lr ×{self.lr_factor:g} to {self.lr_floor:.3g}" if self.on_plateau == "cut-lr" else ""
        return f"patience {self.patience}{delta}{warmup}{like}{cuts}"


class Override(NamedTuple):
    """Changes to the rule for the runs whose names match a shell-style pattern."""

    pattern: str
    changes: Mapping[str, Any]  # by Rule's field names


def rule_for(run_name: str, rule: Rule, overrides: tuple[Override, ...]) -> Rule:
    """Of several overrides that match, the last wins."""
    for override in overrides:
        if fnmatchcase(run_name, override.pattern) or fnmatchcase(run_name, f"*/{override.pattern}"):
            rule = replace(rule, **override.changes)
    return rule


def _check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        raise EsmonError(f"{name} must be {' or '.join(filter(None, choices))}, not {value!r}")
