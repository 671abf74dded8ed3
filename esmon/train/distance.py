"""How far the weights have come from their start: early stopping is a penalty on that distance."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Optimizer


class Distance:
    """A step of plain SGD has the length rate × gradient norm, so the sum of those bounds the distance."""

    def __init__(self, optimizer: Optimizer, device: torch.device, skips_overflows: bool) -> None:
        self._optimizer, self._skips_overflows = optimizer, skips_overflows
        self._weights = [
            part for group in optimizer.param_groups for part in group["params"] if part.requires_grad
        ]
        self._start: list[Tensor] = []  # on the host; taken at the first step, when lazy layers have weights
        is_plain = type(optimizer) is SGD and not any(
            group["momentum"] or group["weight_decay"] for group in optimizer.param_groups
        )
        self.is_bounded, self._bound = is_plain, torch.zeros((), device=device)
        self._bound_so_far = 0.0  # in double precision: a long sum of small steps would stall in single

    def before_step(self, lr_scale: float) -> None:
        if not self._start:
            self._start = [part.detach().to("cpu", copy=True) for part in self._weights]
        for group in self._optimizer.param_groups if self.is_bounded else ():
            if gradients := [_dense(part.grad) for part in group["params"] if part.grad is not None]:
                norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
                if self._skips_overflows:
                    norm.nan_to_num_(0, 0)
                self._bound.add_(norm, alpha=float(group["lr"]) * lr_scale)

    def figures(self) -> dict[str, float]:
        parts = map(torch.dist, (part.data.cpu() for part in self._weights), self._start, strict=False)
        figures = {"weights/distance": math.hypot(*map(float, parts))}
        if self.is_bounded:
            self._bound_so_far += self._bound.item()
            self._bound.zero_()
            figures["weights/distance_bound"] = self._bound_so_far
        return figures

    def state_dict(self) -> dict[str, Any]:
        return {"start": self._start, "bound": (self._bound_so_far, self._bound.item())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._start, (self._bound_so_far, bound) = state["start"], state["bound"]
        self._bound.fill_(bound)


def _dense(gradient: Tensor) -> Tensor:
    return gradient.coalesce().values() if gradient.is_sparse else gradient
