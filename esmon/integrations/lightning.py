"""`Trainer(callbacks=[EsmonCallback()])`."""

import os
import signal
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.strategies import DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from esmon.control.signals import Signalled
from esmon.integrations import shards
from esmon.integrations.keeping import Keeping, local_folder, refuse_sharded, stated_mode
from esmon.integrations.lightning_trainer import (
    folder_of,
    has_trained,
    last_step,
    resumes_validation,
    save_last,
    step_of,
    updates_of,
)
from esmon.keeper import Best, Keeper, Weights, on_first, pytorch
from esmon.keeper.moving import carry_over
from esmon.keeper.workers import deaths_ignored
from esmon.settings import Mode


class EsmonCallback(Keeping, Callback):
    __doc__ = Keeping.__doc__

    # This callback's part of a checkpoint while no keeper is open: as loaded, or as training left it.
    _state: Mapping[str, Any] = {}
    _has_started = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            self._state, self._has_started = {}, False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._has_started = True
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        trainer.callbacks = self._placed_behind(trainer.callbacks, _sets_weights)  # type: ignore[attr-defined]
        ranks = pytorch.ranks()
        sharding = DeepSpeedStrategy | FSDPStrategy | ModelParallelStrategy
        refuse_sharded(isinstance(trainer.strategy, sharding) or ranks.size != trainer.world_size)
        logdir = local_folder(ranks.share(self.logdir or folder_of(trainer)))
        weights, cuts = pytorch.TorchWeights(pl_module, ranks), pytorch.RateCuts(trainer.optimizers)
        step = self._state.get("step", step_of(trainer) - 1) if has_trained(trainer) else None
        if step is not None and self._state:  # outside Slurm, a resumed run gets a new folder
            on_first(ranks, lambda: self._carry_over(weights, logdir))
        keeper = self._open(logdir, weights, cuts, step, planned_steps=last_step(trainer), ranks=ranks)
        self._ranks, self._best_is_unsaved = ranks, False
        self._losses: list[Tensor] = []
        self._evaluated_at: tuple[int, int] | None = None
        self._heed(trainer, keeper, ask=True)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        if not (keeper := self._keeper):
            return
        self._best_is_unsaved = False
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if isinstance(loss, Tensor):
            self._losses.append(loss.detach())
            if len(self._losses) >= (trainer.log_every_n_steps or 50) * trainer.accumulate_grad_batches:  # type: ignore[attr-defined]
                self._log_training(trainer, keeper)
        keeper.step = step_of(trainer)
        self._heed(trainer, keeper, ask=True)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._before = dict(trainer.callback_metrics) if self._keeper else {}
        self._batches = 0
        self._is_partial = resumes_validation(trainer)

    def on_validation_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._batches += 1
        if self._keeper and self._batches == 1 and any(map(_sets_weights, trainer.callbacks)):  # type: ignore[attr-defined]
            self._keeper.pin()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Sanity checks come before the keeper opens. A stop may bring a second look at the same weights.
        if not (keeper := self._keeper) or self._is_partial or self._evaluated_at == updates_of(trainer):
            return
        # "step" is no figure: a module logs it to move the loggers' axis.
        fresh = {
            name: value
            for name, value in trainer.callback_metrics.items()
            if value is not self._before.get(name) and value.numel() == 1 and name != "step"
        }
        if not (values := shards.pooled(trainer, fresh, self._batches, self._ranks)):
            return
        self._evaluated_at = updates_of(trainer)
        for watcher in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(watcher, EarlyStopping | ModelCheckpoint) and watcher.monitor in values:
                name, mode = str(watcher.monitor), cast(Mode, watcher.mode)
                keeper.prefer(name, stated_mode(name, mode, default="min"))
        self._log_training(trainer, keeper)
        self._best_is_unsaved = keeper.evaluated(step_of(trainer), values)
        self._heed(trainer, keeper)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Resumed with nothing left to train, Lightning calls neither of these.
        if not self._has_started and has_trained(trainer) and trainer.num_training_batches:
            self.on_train_start(trainer, pl_module)
            self.on_train_end(trainer, pl_module)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        # Slurm signals a loader's workers too, and their death may be what raises first.
        is_preempted = trainer.received_sigterm or isinstance(exception, SIGTERMException)
        try:
            if is_preempted and self._keeper:
                with deaths_ignored():
                    self._keeper.wait()
                    save_last(trainer)
        finally:
            self._close(Signalled(signal.SIGTERM) if is_preempted else exception)

    def state_dict(self) -> dict[str, Any]:
        if not (keeper := self._keeper):
            return dict(self._state)
        # No checkpoint gets ahead of the best. Not always: a signal's handler may call this mid-log.
        if self._best_is_unsaved:
            self._best_is_unsaved = False
            keeper.wait()
        return _state_of(keeper)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = state_dict

    def _carry_over(self, weights: Weights, logdir: Path) -> None:
        old, known, attempt = Path(self._state["logdir"]), self._state["best"], self._state.get("attempt")
        carry_over(weights, old, logdir, self.metric, known and Best(**known), attempt)

    def _close(self, error: BaseException | None = None) -> None:
        if self._keeper:
            self._state = _state_of(self._keeper)
        super()._close(error)
        for name in ("_ranks", "_before", "_losses"):  # a Trainer must stay fit to be pickled
            vars(self).pop(name, None)

    def _heed(self, trainer: Trainer, keeper: Keeper, ask: bool = False) -> None:
        epochs = trainer.current_epoch + trainer.is_last_batch
        keeper.shield(trainer.global_step < (trainer.min_steps or 0) or epochs < (trainer.min_epochs or 0))
        if keeper.should_stop() if ask else keeper.is_stopping:
            trainer.should_stop = True
            if keeper.request and not keeper.request.automatic:
                trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None

    def _log_training(self, trainer: Trainer, keeper: Keeper) -> None:
        """The rate, and the mean loss since the last call."""
        if not self._losses:
            return
        # Lightning has divided each by the batches that it accumulates.
        mean = torch.stack(self._losses).float().mean().item() * trainer.accumulate_grad_batches
        values = {"train/loss": mean}
        self._losses.clear()
        if trainer.optimizers and (rate := trainer.optimizers[0].param_groups[0].get("lr")) is not None:
            values["train/lr"] = float(rate) * keeper.lr_scale
        keeper.log(step_of(trainer), values)


def _sets_weights(callback: Callback) -> bool:
    """As a validation or training ends. By name, to know Lightning's and others' alike."""
    names = " ".join(kind.__name__ for kind in type(callback).__mro__)
    return "Checkpoint" not in names and any(word in names for word in ("EMA", "Averaging", "ModelPruning"))


def _state_of(keeper: Keeper) -> dict[str, Any]:
    return {
        "logdir": os.fspath(keeper.logdir),
        "step": keeper.step,
        "best": keeper.best and asdict(keeper.best),
        "attempt": keeper.job and keeper.job.card.attempt,
    }
