"""A recipe: the hyperparameters that make a run of a task."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch.optim.lr_scheduler import LambdaLR

from esmon.keeper import Ranks
from esmon.settings import Rule
from esmon.train.harness import Result, fit
from esmon.train.randomness import seed_all
from esmon.train.task import Paced, Task

type Schedule = Literal["constant", "step", "cosine"]


@dataclass(frozen=True)
class Recipe:
    """Each field is an option of `esmon train`, which explains it."""

    lr: float
    batch_size: int
    epochs: int
    weight_decay: float = 0
    dropout: float | None = None
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: float = 0.9
    schedule: Schedule = "constant"
    drop_at: tuple[int, ...] = ()
    drop_factor: float = 0.1
    seed: int = 0

    def rate_factor(self, epochs_done: int) -> float:
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * epochs_done / self.epochs)) / 2
        return self.drop_factor ** sum(epochs_done >= epoch for epoch in self.drop_at)

    def run(
        self,
        task: Task,
        logdir: Path,
        rule: Rule | None,
        ranks: Ranks,
        *,
        test: bool,
        epoch_seconds: float = 0,
        **options: Any,
    ) -> Result:
        """Train a new model. `options` are for `fit`."""
        if task.threads:
            torch.set_num_threads(task.threads)
        seed_all(self.seed + ranks.rank)  # each rank has its own dropout; the first weights are rank 0's
        model = task.new_model(self.dropout)
        optimizer = self._optimizer(model)
        # A function, not a bound method, whose fields LambdaLR would save and load.
        scheduler = None
        if self.schedule != "constant":
            scheduler = LambdaLR(optimizer, lambda epochs_done: self.rate_factor(epochs_done))
        train = task.loader(task.train, self.batch_size, ranks, shuffle=True, seed=self.seed)
        size = task.scoring_batch_size or self.batch_size
        return fit(
            model,
            optimizer,
            Paced(train, epoch_seconds) if epoch_seconds else train,
            task.loader(task.validation, size, ranks),
            test_loader=task.loader(task.test, size, ranks) if test and task.test is not None else None,
            loss_fn=task.loss_fn,
            logdir=logdir,
            epochs=self.epochs,
            metrics=task.metrics,
            judged_by=task.judged_by,
            mode=task.mode,
            rule=rule,
            forward=task.forward,
            scheduler=scheduler,
            hyperparameters=asdict(self),
            **options,
        )

    def _optimizer(self, model: torch.nn.Module) -> torch.optim.Optimizer:
        weights, decay = model.parameters(), self.weight_decay
        if self.optimizer == "adamw":
            return torch.optim.AdamW(weights, self.lr, betas=(self.momentum, 0.999), weight_decay=decay)
        return torch.optim.SGD(weights, self.lr, momentum=self.momentum, weight_decay=decay)
