"""Scores over a whole data set, the same however it is cut into batches and shards."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from esmon.errors import EsmonError
from esmon.keeper import Ranks

type Measure = Callable[[Any, Any], Any]  # outputs and targets, to a number
MOST_BYTES_KEPT = 4 << 30  # of outputs and targets, over all ranks
IGNORED = -100  # torch's default label for padding
_OTHER_WAYS = (
    "wrap each metric that is a mean over examples in esmon.train.Mean, and use torchmetrics for others"
)


@dataclass(frozen=True)
class Mean:
    """Marks a metric as a mean over examples, such as accuracy: it is taken by batch, and nothing is kept."""

    measure: Measure

    def __call__(self, outputs: Any, targets: Any) -> Any:
        return self.measure(outputs, targets)


class Running(Protocol):
    """A metric that keeps its own sums, and joins those of the ranks, as torchmetrics' do."""

    def reset(self) -> object: ...

    def update(self, outputs: Any, targets: Any, /) -> object: ...

    def compute(self) -> Any: ...


type Metrics = Mapping[str, Measure | Running]


def score(
    results: Iterable[tuple[Any, Any, int]],
    batches: int | None,
    loss_fn: Measure,
    metrics: Mapping[str, Any],
    split: str,
    ranks: Ranks,
) -> dict[str, float]:
    """`results` are this rank's outputs, targets and examples, by batch. Every rank gets the same scores.

    A plain function is called once, on the host, with all outputs and targets: F1 or AUC is no mean.
    """
    means = {name: metric for name, metric in metrics.items() if isinstance(metric, Mean)}
    running = {name: metric for name, metric in metrics.items() if hasattr(metric, "compute")}
    whole = {name: metric for name, metric in metrics.items() if name not in means and name not in running}
    sums, weights = (dict.fromkeys(("loss", *means), 0.0) for _ in range(2))
    has_batches = is_broken = False
    kept = _Kept(batches or 1, ranks.size)
    for metric in running.values():
        metric.reset()

    def add(name: str, measure: Measure, weight: float) -> float:
        value = _number(name, measure(outputs, targets)) if weight else 0
        sums[name], weights[name] = sums[name] + weight * value, weights[name] + weight
        return value

    for outputs, targets, examples in results:
        has_batches = True
        loss = add("loss", loss_fn, _divisor(loss_fn, targets, examples))
        # argmax picks a class even among NaNs, and a diverged model must not be the best by that luck.
        if is_broken := is_broken or (not math.isfinite(loss) and _has_overflowed(outputs)):
            continue
        for name, mean in means.items():
            add(name, mean, examples)
        for metric in running.values():
            metric.update(outputs, targets)
        if whole:
            kept.add((outputs, targets))

    of_ranks = ranks.gather((sums, weights, has_batches, is_broken))
    all_sums, all_weights, fed, breaks = zip(*of_ranks, strict=True)
    if not any(fed):
        raise EsmonError(f"the {split} loader gave no batches")
    values = {
        name: sum(part[name] for part in all_sums) / (sum(part[name] for part in all_weights) or math.nan)
        for name in sums
    }
    if any(breaks):
        values |= dict.fromkeys(metrics, math.nan)
    else:
        values |= {name: _number(name, metric.compute()) for name, metric in running.items()}
        if whole:
            everything = _joined([part for parts in ranks.gather(kept.parts) for part in parts])
            values |= {name: _number(name, measure(*everything)) for name, measure in whole.items()}
    return {f"{split}/{name}": values[name] for name in ("loss", *metrics)}


class _Kept:
    """Copies on the host. A set that will not fit is refused at its first batch."""

    def __init__(self, batches: int, ranks: int) -> None:
        self.parts: list[Any] = []
        self._batches, self._ranks, self._bytes = batches, ranks, 0

    def add(self, part: Any) -> None:
        self.parts.append(tree_map(self._copied, part))
        expected = self._ranks * self._bytes * max(1, self._batches / len(self.parts))
        if expected > MOST_BYTES_KEPT:
            raise EsmonError(
                f"the metrics would need {expected / 2**30:.3g} GiB of outputs at once, and the limit is "
                f"{MOST_BYTES_KEPT >> 30}: {_OTHER_WAYS}"
            )

    def _copied(self, leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        self._bytes += leaf.nbytes
        return leaf.to("cpu", copy=True)


def _divisor(loss_fn: Measure, targets: Any, examples: int) -> float:
    """What a batch's loss is a mean over. Torch's class losses skip padding, and may weigh the classes."""
    function, options = (loss_fn.func, loss_fn.keywords) if isinstance(loss_fn, partial) else (loss_fn, {})
    if type(function) in (nn.CrossEntropyLoss, nn.NLLLoss):
        options = {name: getattr(function, name) for name in ("weight", "ignore_index")}
    elif function not in (nn.functional.cross_entropy, nn.functional.nll_loss):
        return examples
    if targets.is_floating_point():  # probabilities
        return examples
    counts = targets != options.get("ignore_index", IGNORED)
    weight = options.get("weight")
    return float(counts.count_nonzero() if weight is None else weight[targets[counts].long()].sum())


def _joined(parts: list[Any]) -> Any:
    def join(*leaves: Any) -> Any:
        return None if leaves[0] is None else torch.cat(torch.atleast_1d(leaves))  # type: ignore[no-untyped-call]

    try:
        return parts[0] if len(parts) == 1 else tree_map(join, *parts)
    except RuntimeError, TypeError, ValueError:
        raise EsmonError(
            f"the batches' outputs or targets are not tensors of like shapes: {_OTHER_WAYS}"
        ) from None


def _has_overflowed(outputs: Any) -> bool:
    """Minus infinity is an ordinary mask."""
    reals = filter(_is_real, tree_leaves(outputs))
    return any(bool((part.isnan() | part.isposinf()).any()) for part in reals)


def _is_real(part: Any) -> bool:
    return isinstance(part, Tensor) and part.is_floating_point()


def in_float32(outputs: Any) -> Any:
    """With 8 bits of mantissa, most evaluations would tie."""
    return tree_map(lambda part: part.float() if _is_real(part) and part.itemsize < 4 else part, outputs)


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except RuntimeError, TypeError, ValueError:
        raise EsmonError(f"{name} must be one number, not {str(value)[:60]!r}") from None
