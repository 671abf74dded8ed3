"""What a batch means: which part goes into the model, and which is the target."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from esmon.errors import EsmonError

type Forward = Callable[[nn.Module, Any], tuple[Any, Any]]  # a model and a batch, to outputs and targets
TARGET_KEYS = ("labels", "label", "targets", "target", "y")


def plain_forward(model: nn.Module, batch: Any) -> tuple[Any, Any]:
    """A tuple has the inputs and then the targets. A dict has them by name."""
    if isinstance(batch, tuple | list) and len(batch) > 1:
        return model(*batch[:-1]), batch[-1]
    if isinstance(batch, Mapping) and (key := next((key for key in TARGET_KEYS if key in batch), None)):
        inputs = {name: part for name, part in batch.items() if name != key}
        return model(*inputs.values()) if len(inputs) == 1 else model(**inputs), batch[key]
    found = f"the keys {list(batch)}" if isinstance(batch, Mapping) else f"a {type(batch).__name__}"
    raise EsmonError(
        "a batch must be a tuple of inputs and then targets, or a dict with one of "
        f"{', '.join(TARGET_KEYS)}; got {found}. For any other layout, give forward"
    )


def examples_in(batch: Any) -> int:
    """The rows of the batch's last tensor, which as a rule is the targets."""
    if isinstance(batch, tuple | list) and batch and isinstance(batch[-1], Tensor) and batch[-1].ndim:
        return batch[-1].shape[0]
    parts = tree_leaves(dict(batch) if isinstance(batch, Mapping) else batch)
    rows = [part.shape[0] for part in parts if isinstance(part, Tensor) and part.ndim]
    return rows[-1] if rows else 1
