"""A model with all that moves it: one step of training, and the state that it leaves."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import LBFGS, Optimizer

from esmon.errors import EsmonError
from esmon.keeper import ALONE, Ranks
from esmon.keeper.pytorch import RateCuts
from esmon.train.batches import Forward, examples_in, plain_forward
from esmon.train.devices import moved
from esmon.train.distance import Distance
from esmon.train.schedule import Schedule
from esmon.train.scoring import in_float32

type Precision = Literal["fp32", "bf16", "fp16"]
DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
_NOTHING = nullcontext()


class Learner:
    """`fit` explains the arguments. `model` is the bare module: training alone goes through its wrappers."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        loss_fn: Callable[[Any, Any], Tensor],
        schedule: Schedule,
        device: torch.device | str,
        precision: Precision,
        *,
        ranks: Ranks = ALONE,
        forward: Forward = plain_forward,
        clip_norm: float | None = None,
        compile: bool | str = False,
        log_distance: bool = False,
    ) -> None:
        if precision not in DTYPES:
            raise EsmonError(f"precision must be one of {', '.join(DTYPES)}, not {precision!r}")
        if precision == "fp16" and isinstance(optimizer, LBFGS):
            raise EsmonError("LBFGS cannot scale its loss, which fp16 needs: use bf16")
        self.device, self._forward = torch.device(device), forward
        self.model, self.optimizer, self.schedule = _bare(model).to(self.device), optimizer, schedule
        if optimizer.state:  # loading puts the state where the weights now are
            optimizer.load_state_dict(optimizer.state_dict())
        self.loss_fn = loss_fn.to(self.device) if isinstance(loss_fn, nn.Module) else loss_fn
        self._dtype, self._clip_norm = DTYPES[precision], clip_norm
        self._scaler = torch.GradScaler(self.device.type) if precision == "fp16" else None
        self.distance = Distance(optimizer, self.device, bool(self._scaler)) if log_distance else None
        self._cuts, self._lr_scale = RateCuts([optimizer]), 1.0

        if ranks.size > 1 and not any(isinstance(part, DistributedDataParallel) for part in model.modules()):
            model = DistributedDataParallel(model, [self.device] if self.device.type == "cuda" else None)
        self._unsynced = getattr(model, "no_sync", nullcontext)
        backend = "inductor" if compile is True else compile
        self._trained: Any = torch.compile(model, backend=backend) if backend else model
        # Layers in eval mode within a training model were frozen on purpose.
        self._frozen = [part for part in self.model.modules() if self.model.training and not part.training]

    @property
    def learning_rate(self) -> float:
        """That of the next step, in the first group."""
        return float(self.optimizer.param_groups[0].get("lr") or 0) * self._lr_scale

    def cut(self, lr_scale: float) -> None:
        self._lr_scale = lr_scale
        self._cuts(lr_scale)

    def close(self) -> None:
        """Leave the optimizer as it was found."""
        self._cuts.remove()

    def step(self, *batches: Any) -> Tensor:
        """One step on these batches. The loss stays on the device, so that the step does not wait for it."""
        if not self.model.training:
            self.model.train()
            for part in self._frozen:
                part.training = False
        if isinstance(self.optimizer, LBFGS):
            loss: Tensor = self.optimizer.step(lambda: self._gradients(batches))  # type: ignore[no-untyped-call]
        elif self._scaler:
            loss = self._gradients(batches)
            self._scaler.step(self.optimizer)
            self._scaler.update()
        else:
            loss = self._gradients(batches)
            self.optimizer.step()
        self.schedule.after("step")
        return loss

    def predict(self, batch: Any) -> tuple[Any, Any]:
        """The bare model's outputs, and the batch's targets."""
        with self._autocast():
            outputs, targets = self._forward(self.model, moved(batch, self.device))
        return in_float32(outputs) if self._dtype else outputs, targets

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, part in self._parts().items():
            if name in state:
                part.load_state_dict(state[name])

    def _gradients(self, batches: Sequence[Any]) -> Tensor:
        """Those of the mean loss over all the batches' examples, which is returned."""
        self._clear_gradients()
        if len(batches) == 1:
            loss = self._backward(batches[0])
        else:
            counts = [examples_in(batch) for batch in batches]
            shares = [count / sum(counts) for count in counts]
            with self._unsynced():
                losses = [*map(self._backward, batches[:-1], shares[:-1], strict=True)]
            loss = sum(losses, self._backward(batches[-1], shares[-1]))
        if self._scaler and (self._clip_norm or (self.distance and self.distance.is_bounded)):
            self._scaler.unscale_(self.optimizer)
        if self._clip_norm:
            weights = [part for group in self.optimizer.param_groups for part in group["params"]]
            nn.utils.clip_grad_norm_(weights, self._clip_norm)
        if self.distance:
            self.distance.before_step(self._lr_scale)
        return loss

    def _clear_gradients(self) -> None:
        if type(self.optimizer).zero_grad is not Optimizer.zero_grad:
            self.optimizer.zero_grad()
            return
        for group in self.optimizer.param_groups:  # torch's own spends far longer in its profiler's wrappers
            for part in group["params"]:
                part.grad = None

    def _backward(self, batch: Any, share: float = 1) -> Tensor:
        with self._autocast():
            loss: Tensor = self.loss_fn(*self._forward(self._trained, moved(batch, self.device)))
        if loss.ndim:
            if loss.numel() > 1:
                raise EsmonError(f"loss_fn must give one number, its mean over the batch, not {loss.numel()}")
            loss = loss.squeeze()
        if share != 1:
            loss = loss * share
        (self._scaler.scale(loss) if self._scaler else loss).backward()  # type: ignore[no-untyped-call]
        return loss.detach()

    def _parts(self) -> dict[str, Any]:
        parts = {
            "model": self.model,
            "optimizer": self.optimizer,
            "scheduler": self.schedule.scheduler,
            "scaler": self._scaler,
            "distance": self.distance,
            "loss_fn": self.loss_fn,  # which may have weights of its own
        }
        return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self._dtype) if self._dtype else _NOTHING


def _bare(model: nn.Module) -> nn.Module:
    """Without the caller's wrappers, whose prefixes would get into the checkpoints."""
    inner = model.module if isinstance(model, DistributedDataParallel) else getattr(model, "_orig_mod", None)
    return model if inner is None else _bare(inner)
