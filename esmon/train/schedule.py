"""When a scheduler is stepped."""

from typing import Any, Literal

from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from esmon.errors import EsmonError

type Interval = Literal["epoch", "step"]


class Schedule:
    def __init__(self, scheduler: LRScheduler | None, interval: Interval | None) -> None:
        if interval not in (None, "epoch", "step"):
            raise EsmonError(f"scheduler_interval must be 'epoch' or 'step', not {interval!r}")
        usual = "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch"
        self.scheduler = scheduler
        self._interval = "evaluation" if isinstance(scheduler, ReduceLROnPlateau) else interval or usual

    def after(self, event: Interval | Literal["evaluation"], *arguments: Any) -> None:
        if event == self._interval and self.scheduler is not None:
            self.scheduler.step(*arguments)
