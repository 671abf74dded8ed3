"""The training loss, on its way from the device to the log."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from esmon.keeper import Ranks

MOST_STEPS_A_POINT = 100
type Log = Callable[[int, Mapping[str, float]], object]


class LossGauge:
    """Means over the examples of equal stretches of steps. A mean over a few left-over steps would look
    like a spike or a drop, so those count towards the next point, also across a resume.
    """

    def __init__(self, period: int | None, device: torch.device, ranks: Ranks) -> None:
        """`period`: the steps between evaluations, if known."""
        period = period or MOST_STEPS_A_POINT
        self._stretch = math.ceil(period / math.ceil(period / MOST_STEPS_A_POINT))
        self._device, self._ranks = device, ranks
        self._event = torch.get_device_module(device).Event
        self._total = torch.zeros((), device=device)
        self._examples = self._steps = 0
        self._rate, self._has_point = 0.0, False  # since the last evaluation
        self._in_transit: deque[tuple[Any, int, Tensor, float]] = deque()

    def add(self, step: int, loss: Tensor, examples: int, rate: float) -> bool:
        """Return whether this step ends a stretch."""
        self._total.add_(loss, alpha=examples)
        self._examples, self._steps, self._rate = self._examples + examples, self._steps + 1, rate
        if self._steps >= self._stretch:
            self._send(step)
        return not self._steps

    def round_off(self, step: int) -> None:
        """Before an evaluation: make a point of the steps left over, unless they are too few."""
        if self._steps and (2 * self._steps >= self._stretch or not self._has_point):
            self._send(step)
        self._has_point = False

    def deliver(self, log: Log, wait: bool = False) -> None:
        """Log the points that have reached the host; with `wait`, all."""
        while self._in_transit and (wait or self._in_transit[0][0].query()):
            arrival, step, mean, rate = self._in_transit.popleft()
            if wait:
                arrival.synchronize()
            log(step, {"train/loss": mean.item(), "train/lr": rate})

    def state_dict(self) -> dict[str, Any]:
        return {"stretch": (self._total.item(), self._examples, self._steps, self._rate, self._has_point)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        total, self._examples, self._steps, self._rate, self._has_point = state["stretch"]
        self._total.fill_(total)

    def _send(self, step: int) -> None:
        mean = self._total.div(self._examples * self._ranks.size)
        if self._ranks.size > 1:
            dist.all_reduce(mean)
        mean = mean.to("cpu", non_blocking=True)
        arrival = self._event()
        arrival.record()
        self._in_transit.append((arrival, step, mean, self._rate))
        self._total.zero_()
        self._examples, self._steps, self._has_point = 0, 0, True
