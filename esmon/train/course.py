"""A job's way through its data: where it stands, what comes next, and how to get back there."""

import logging
import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch

from esmon.errors import EsmonError
from esmon.keeper import Ranks
from esmon.train import loaders
from esmon.train.loaders import Loader
from esmon.train.randomness import Randomness


class Course:
    """Ranks must step together, so an epoch ends for all when the shortest shard does."""

    def __init__(
        self,
        train: Loader,
        validation: Loader,
        epochs: int,
        accumulate: int,
        evaluate_every: int | None,
        device: torch.device,
        ranks: Ranks,
    ) -> None:
        self._train, self.validation = loaders.for_training(train), loaders.for_scoring(validation)
        self._epochs, self._accumulate, self._every, self._ranks = epochs, accumulate, evaluate_every, ranks
        self.epoch = self.step = 0  # both count what is done
        self.evaluated_step = 0
        self._taken = 0  # batches, in this epoch
        self._batches: Iterator[Any] | None = None
        self._randomness = Randomness(device, loaders.generators(train) + loaders.generators(validation))
        self._at_epoch_start: Mapping[str, Any] | None = None

        lengths = ranks.gather(loaders.length(train))
        known = [length for length in lengths if length is not None]
        shortest = min(known) if known == lengths else None
        # The length of a stream is a guess, so only counting by index spares the ranks from asking.
        is_stream = isinstance(getattr(train, "dataset", train), torch.utils.data.IterableDataset)
        self._limit = None if is_stream or ranks.size == 1 else shortest
        if ranks.rank == 0 and shortest is not None and shortest < max(known):
            message = "esmon: the ranks' training shards have %d to %d batches; each epoch takes %d"
            logging.getLogger("esmon").warning(message, shortest, max(known), shortest)
        steps_an_epoch = math.ceil(shortest / accumulate) if shortest else None
        self.planned_steps = steps_an_epoch and steps_an_epoch * epochs
        self.steps_between_evaluations = evaluate_every or steps_an_epoch

    @property
    def epochs_begun(self) -> int:
        return self.epoch + (self._taken > 0)

    @property
    def owes_evaluation(self) -> bool:
        if self.step <= self.evaluated_step:
            return False
        if self._every:
            return self.step % self._every == 0 or self.epoch >= self._epochs
        return not self._taken

    @property
    def is_over(self) -> bool:
        return self.epoch >= self._epochs and not self.owes_evaluation

    def take(self) -> list[Any]:
        """The batches of the next step, or none, which ends the epoch."""
        if self._batches is None:
            self._batches = self._open_epoch()
        batches = list(islice(self._batches, self._accumulate))
        if self._ranks.size > 1 and self._limit is None and not all(self._ranks.gather(bool(batches))):
            batches = []
        if batches:
            self._taken += len(batches)
            self.step += 1
        elif self._taken:
            self.epoch, self._taken, self._batches = self.epoch + 1, 0, None
        else:
            raise EsmonError("the training loader gave no batches; a generator lasts for one epoch only")
        return batches

    def state_dict(self) -> dict[str, Any]:
        return {
            "place": (self.epoch, self.step, self.evaluated_step, self._taken),
            "random": self._randomness.state_dict(),
            "random_at_epoch_start": self._at_epoch_start if self._taken else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.epoch, self.step, self.evaluated_step, self._taken = state["place"]
        if self.epoch:
            loaders.wake(self._train)
        if self.evaluated_step:
            loaders.wake(self.validation)
        self._at_epoch_start = state["random_at_epoch_start"]
        self._randomness.load_state_dict(state["random"])

    def _open_epoch(self) -> Iterator[Any]:
        loaders.set_epoch(self._train, self.epoch)
        now = self._randomness.state_dict()
        if not self._taken or self._at_epoch_start is None:
            self._at_epoch_start = now
            return islice(self._train, self._limit)
        # No loader can say where it was. So deal the epoch again by the same dice, and drop what is done.
        self._randomness.load_state_dict(self._at_epoch_start)
        batches = islice(self._train, self._limit)
        next(islice(batches, self._taken, self._taken), None)
        self._randomness.load_state_dict(now)
        return batches
