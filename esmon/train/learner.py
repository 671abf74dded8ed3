"""A model with all that moves it: one step of training, one pass of scoring, and their state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from esmon.errors import EsmonError

Batch = Sequence[Tensor]  # the model's inputs, then the targets
Measure = Callable[[Any, Any], Tensor | float]  # outputs and targets to their mean over the batch
Precision = Literal["fp32", "bf16", "fp16"]
DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class Learner:
    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        loss_fn: Callable[[Any, Any], Tensor],
        scheduler: LRScheduler | None,
        device: torch.device | str | None,
        precision: Precision,
    ) -> None:
        if precision not in DTYPES:
            raise EsmonError(f"precision must be one of {', '.join(DTYPES)}, not {precision!r}")
        self.device = _default_device(model) if device is None else torch.device(device)
        self.model, self.optimizer, self.scheduler = model.to(self.device), optimizer, scheduler
        self._loss_fn, self._dtype = loss_fn, DTYPES[precision]
        self._scaler = torch.GradScaler(self.device.type, enabled=precision == "fp16")

    @property
    def learning_rate(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    def step(self, batch: Batch) -> Tensor:
        """Train on one batch. The loss stays on the device, so that the step does not wait for it."""
        *inputs, targets = self._on_device(batch)
        self.optimizer.zero_grad()
        with self._autocast():
            loss = self._loss_fn(self.model(*inputs), targets)
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self.optimizer)
        self._scaler.update()
        if isinstance(self.scheduler, OneCycleLR | CyclicLR):
            self.scheduler.step()
        return loss.detach()

    def end_epoch(self, judged_value: float) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(judged_value)
        elif self.scheduler and not isinstance(self.scheduler, OneCycleLR | CyclicLR):
            self.scheduler.step()

    @torch.no_grad()
    def score(self, loader: Iterable[Batch], metrics: Mapping[str, Measure], split: str) -> dict[str, float]:
        """The loss and each metric as `<split>/<name>`: means over examples, however uneven the batches."""
        self.model.eval()
        measures: dict[str, Measure] = {"loss": self._loss_fn, **metrics}
        totals, examples = dict.fromkeys(measures, 0.0), 0
        for batch in loader:
            *inputs, targets = self._on_device(batch)
            with self._autocast():
                outputs = self.model(*inputs)
            if self._dtype and isinstance(outputs, Tensor):
                outputs = outputs.float()  # with 8 bits of mantissa, most evaluations would tie
            for name, measure in measures.items():
                totals[name] += float(measure(outputs, targets)) * len(targets)
            examples += len(targets)
        if not examples:
            raise EsmonError(f"the {split} loader gave no batches")
        return {f"{split}/{name}": total / examples for name, total in totals.items()}

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {name: part.state_dict() for name, part in self._parts().items()}
        state["random"] = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            state["random"]["cuda"] = torch.cuda.get_rng_state(self.device)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, part in self._parts().items():
            if name in state:
                part.load_state_dict(state[name])
        torch.set_rng_state(state["random"]["cpu"])
        if self.device.type == "cuda" and "cuda" in state["random"]:
            torch.cuda.set_rng_state(state["random"]["cuda"], self.device)

    def _parts(self) -> dict[str, Any]:
        scaler = self._scaler if self._scaler.is_enabled() else None
        parts = {
            "model": self.model,
            "optimizer": self.optimizer,
            "scheduler": self.scheduler,
            "scaler": scaler,
        }
        return {name: part for name, part in parts.items() if part is not None}

    def _on_device(self, batch: Batch) -> list[Tensor]:
        if not isinstance(batch, Sequence) or len(batch) < 2:
            raise EsmonError(
                f"a batch must be a tuple of inputs and then targets; got a {type(batch).__name__}"
            )
        return [part.to(self.device, non_blocking=self.device.type == "cuda") for part in batch]

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self._dtype) if self._dtype else nullcontext()


def _default_device(model: nn.Module) -> torch.device:
    """The accelerator that the model is on, else CUDA when there is one, else the CPU."""
    placed = next((p.device for p in model.parameters() if p.device.type != "cpu"), None)
    return placed or torch.device("cuda" if torch.cuda.is_available() else "cpu")
