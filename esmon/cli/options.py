"""The rule's options, which every command that judges shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from esmon.errors import EsmonError
from esmon.settings import Delta, Rule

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
    """

    metric: str | None = None
    mode: Literal["min", "max"] | None = None
    patience: str | None = None
    min_delta: str | None = None
    warmup: int = 0
    test_is_validation: Flag = False

    def rule(self) -> Rule:
        patience = self.patience or "auto"
        if patience != "auto" and not patience.isdecimal():
            raise EsmonError(f"patience must be 'auto' or a whole number from 1, not {patience!r}")
        return Rule(
            self.metric,
            self.mode,
            "auto" if patience == "auto" else int(patience),
            None if self.min_delta is None else Delta.parse(self.min_delta),
            self.warmup,
            self.test_is_validation,
        )


NO_OPTIONS = RuleOptions()
