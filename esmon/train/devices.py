"""Where a job computes, and with whom."""

import atexit
import os
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from esmon.errors import EsmonError
from esmon.keeper import Ranks, pytorch

type Device = torch.device | str | None


def choose(wanted: Device, model: nn.Module | None = None) -> torch.device:
    """Default: the accelerator that the model is on, else CUDA or MPS if there is one, else the CPU."""
    if wanted is None:
        placed = (part.device for part in model.parameters() if not part.is_cpu) if model is not None else ()
        has_mps = torch.backends.mps.is_available() and not _is_launched()  # ranks cannot talk on MPS
        wanted = next(iter(placed), "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu")
    try:
        device = torch.device(wanted)
        if device.type == "cuda" and device.index is None:
            index = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
            device = torch.device("cuda", index % torch.cuda.device_count())  # Slurm may show each rank one
        torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise EsmonError(f"cannot use device {wanted}: {str(error).splitlines()[0][:160]}") from None
    if device.type == "cuda":
        torch.cuda.set_device(device)  # NCCL and events go by the current device
    return device


def join(device: torch.device) -> Ranks:
    """Under torchrun, join the other ranks, unless the caller has. The group lasts as long as the process."""
    if _is_launched() and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return pytorch.ranks()


def moved(batch: Any, device: torch.device) -> Any:
    """Every tensor in `batch`, and whatever else has `to`, on the device."""

    def move(part: Any) -> Any:
        if isinstance(part, Tensor) and device.type == "cuda" and part.is_cpu and not part.is_sparse:
            # A copy from memory that is not pinned would wait for all that the device has queued.
            return part.pin_memory().to(device, non_blocking=True)
        return part.to(device) if hasattr(part, "to") else part

    return batch if device.type == "cpu" else tree_map(move, batch)


def _is_launched() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
