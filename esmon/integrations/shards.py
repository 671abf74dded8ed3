"""A Lightning validation as one process would have scored it, though each rank saw only its own shard."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lightning.pytorch import Trainer
from torch import Tensor

from esmon.keeper import Ranks

_REDUCTIONS: dict[str, Callable[[Sequence[float]], float]] = {"sum": sum, "max": max, "min": min}


class Share(NamedTuple):
    """One rank's figure."""

    value: float
    weight: float  # in a mean
    reduction: str = "mean"


def pooled(trainer: Trainer, figures: Mapping[str, Tensor], batches: int, ranks: Ranks) -> dict[str, float]:
    """Call it on every rank, before Lightning forgets how `figures` were logged. `batches`: this rank's."""
    results = trainer._results
    assert results is not None
    logged = {
        name: result
        for result in results.values()
        if not result.has_reset
        for name in results._forked_name(result, on_step=False)
    }
    own = {name: _share(float(value), logged.get(name), batches) for name, value in figures.items()}
    everyone = ranks.gather(own)
    return {name: _whole([theirs[name] for theirs in everyone if name in theirs]) for name in everyone[0]}


def _share(value: float, result: Any, batches: int) -> Share:
    """A figure that the module worked out at the epoch's end has no count of examples behind it."""
    if result is None or not result.is_tensor or result.meta.sync.should:
        return Share(value, batches)
    for reduction in _REDUCTIONS:
        if getattr(result.meta, f"is_{reduction}_reduction"):
            return Share(value, batches, reduction)
    return Share(value, batches if "epoch" in result.meta.fx else float(result.cumulated_batch_size))


def _whole(shares: list[Share]) -> float:
    values, weights, (reduction, *_) = zip(*shares, strict=True)
    if reduction in _REDUCTIONS:
        return _REDUCTIONS[reduction](values)
    if len(set(values)) == 1:  # Lightning or torchmetrics has reduced it, or there is one rank
        return shares[0].value
    return float(sum(share.value * share.weight for share in shares) / sum(weights))
