"""One pass of a model over a data set, for its scores."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from esmon.keeper import Ranks
from esmon.train import loaders, scoring
from esmon.train.batches import examples_in
from esmon.train.learner import Learner


class Examiner:
    def __init__(self, learner: Learner, metrics: scoring.Metrics, ranks: Ranks) -> None:
        self._learner, self._metrics, self._ranks = learner, metrics, ranks
        for metric in metrics.values():
            if isinstance(metric, nn.Module):
                metric.to(learner.device)

    @torch.no_grad()
    def score(self, loader: loaders.Loader, split: str) -> dict[str, float]:
        """The loss and each metric, as `<split>/<name>`. A collective."""
        self._learner.model.eval()
        if self._ranks.size > 1:  # each rank's last batch has moved its own BatchNorm statistics
            for buffer in self._learner.model.buffers():
                dist.broadcast(buffer, src=0)
        results, batches = self._results(loader), loaders.length(loader)
        return scoring.score(results, batches, self._learner.loss_fn, self._metrics, split, self._ranks)

    def _results(self, loader: loaders.Loader) -> Iterator[tuple[Any, Any, int]]:
        for batch in loader:
            outputs, targets = self._learner.predict(batch)
            yield outputs, targets, examples_in(batch)
