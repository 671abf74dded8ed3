"""The rule's options, which every command that judges shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from esmon.cli import config
from esmon.settings import Framework, Mode, Override, Rule

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Paths = Annotated[list[Path], Parameter(negative="")]


@Parameter(name="*", group=Group("Rule"))
@dataclass(frozen=True)
class RuleOptions:
    """
    Parameters
    ----------
    metric
        The series to judge. Default: the job's own, else a validation score, else a validation loss.
    mode
        Whether lower or higher is better. Default: from the metric's name.
    patience
        Evaluations in a row without an improvement, or auto (the default).
    min_delta
        The least gain that counts as an improvement: 0.001, or 0.1% of the best.
    warmup
        First evaluations that use up no patience.
    test_is_validation
        Allow judging by a test-set metric.
    like
        Reproduce that framework's own stop and best.
    on_plateau
        When the rule fires: stop (the default), or cut the learning rate first.
    lr_factor
        What each cut multiplies the rate by. Default: 0.5.
    lr_floor
        The share of the rate at which cutting ends. Default: 1/1024.
    """

    metric: str | None = None
    mode: Mode | None = None
    patience: str | None = None
    min_delta: str | None = None
    warmup: str | None = None
    test_is_validation: Annotated[bool | None, Parameter(negative="")] = None
    like: Framework | None = None
    on_plateau: Literal["stop", "cut-lr"] | None = None
    lr_factor: str | None = None
    lr_floor: str | None = None

    def rule(self) -> Rule:
        """From the flags alone."""
        return Rule(**config.parsed(self._given()))

    def with_settings(self, paths: Sequence[Path]) -> tuple[Rule, tuple[Override, ...]]:
        """From the flags, the environment and the settings file, for the logs at `paths`."""
        return config.load(self._given(), paths)

    def _given(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}


NO_OPTIONS = RuleOptions()
