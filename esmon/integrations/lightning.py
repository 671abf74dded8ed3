"""`Trainer(callbacks=[EsmonCallback()])`."""

import math
import os
import shutil
import signal
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from lightning.pytorch.strategies import DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from esmon.control.files import Folder
from esmon.control.signals import Signalled
from esmon.integrations.keeping import Keeping, refuse_sharded, stated_mode
from esmon.keeper import Best, Keeper, on_first, pytorch, refuse_if_alive, writing_to


class EsmonCallback(Keeping, Callback):
    __doc__ = Keeping.__doc__

    _resumed: Mapping[str, Any] = {}  # this callback's part of the checkpoint

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        ranks = pytorch.ranks()
        sharding = DeepSpeedStrategy | FSDPStrategy | ModelParallelStrategy
        refuse_sharded(isinstance(trainer.strategy, sharding) or ranks.size != trainer.world_size)
        logdir, weights = self.logdir or _folder_of(trainer), pytorch.TorchWeights(pl_module, ranks)
        logdir = ranks.share(logdir)
        resumed, self._resumed = self._resumed, {}
        step = resumed.get("step", _step_of(trainer) - 1) if trainer.global_step else None
        best = Best(**resumed["best"]) if step is not None and resumed.get("best") else None
        if best and self.metric in (None, best.metric):
            on_first(ranks, lambda: _carry_over(weights, Path(resumed["logdir"]), Path(logdir), best))
        cuts = pytorch.RateCuts(trainer.optimizers)
        keeper = self._open(logdir, weights, cuts, step, planned_steps=_last_step(trainer), ranks=ranks)

        boards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        board = next((board for board in boards if Path(board.log_dir).absolute() == keeper.logdir), None)
        # Its series in a second file of the folder would read as another job's.
        self._board = board if ranks.rank == 0 else None
        self._shares_folder, self._ranks = ranks.share(board is not None), ranks
        self._losses: list[Tensor] = []
        self._evaluated_at: int | None = None
        self._has_own_axis = self._best_is_unsaved = False
        self._heed(trainer, keeper, ask=True)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        if not (keeper := self._keeper):
            return
        self._best_is_unsaved = False
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if isinstance(loss, Tensor) and not self._shares_folder:
            self._losses.append(loss.detach())
            if len(self._losses) >= (trainer.log_every_n_steps or 50) * trainer.accumulate_grad_batches:  # type: ignore[attr-defined]
                keeper.log(_step_of(trainer), self._training(trainer, keeper))
        if not self._has_own_axis:
            keeper.step = _step_of(trainer)
        self._heed(trainer, keeper, ask=True)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._before = dict(trainer.callback_metrics) if self._keeper else {}

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._keeper and batch_idx == dataloader_idx == 0:
            kinds = (kind.__name__ for each in trainer.callbacks for kind in type(each).__mro__)  # type: ignore[attr-defined]
            if any("EMA" in name or "Averaging" in name for name in kinds):  # Lightning's, and others' alike
                self._keeper.pin()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Sanity checks come before the keeper opens. A stop may bring a second look at the same weights.
        if not (keeper := self._keeper) or self._evaluated_at == trainer.global_step:
            return
        fresh = {name: v for name, v in trainer.callback_metrics.items() if v is not self._before.get(name)}
        values = {name: float(value) for name, value in fresh.items() if value.numel() == 1}
        on_board = set(trainer.logged_metrics) if self._shares_folder else set()
        own_step = values.pop("step", None)  # Lightning logs against this, if the module gives it
        self._has_own_axis = own_step is not None and "step" in on_board
        step = int(own_step or 0) if self._has_own_axis else _step_of(trainer)
        everyone = self._ranks.gather(values)
        if not everyone[0]:
            return
        for name in values.keys() - on_board:  # what Lightning has logged is judged as it was logged
            figures = [theirs[name] for theirs in everyone if name in theirs]
            values[name] = sum(figures) / len(figures)

        self._evaluated_at = trainer.global_step
        for watcher in trainer.callbacks:  # type: ignore[attr-defined]
            if (
                isinstance(watcher, EarlyStopping | ModelCheckpoint)
                and (name := watcher.monitor or "") in values
            ):
                keeper.prefer(name, stated_mode(name, "max" if watcher.mode == "max" else "min", "min"))
        if self._board:
            self._board.experiment.flush()
        keeper.log(step, self._training(trainer, keeper), elsewhere=on_board)
        self._best_is_unsaved = keeper.evaluated(step, values, elsewhere=on_board)
        self._heed(trainer, keeper)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._close(Signalled(signal.SIGTERM) if isinstance(exception, SIGTERMException) else exception)

    def state_dict(self) -> dict[str, Any]:
        if not (keeper := self._keeper):
            return {}
        # No checkpoint gets ahead of the best. Not always: a signal's handler may call this mid-log.
        if self._best_is_unsaved:
            self._best_is_unsaved = False
            keeper.wait()
        best = keeper.best and asdict(keeper.best)
        return {"logdir": os.fspath(keeper.logdir), "step": keeper.step, "best": best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed = state_dict

    def _close(self, error: BaseException | None = None) -> None:
        super()._close(error)
        for name in ("_board", "_ranks", "_before", "_losses"):  # a Trainer must stay fit to be pickled
            vars(self).pop(name, None)

    def _heed(self, trainer: Trainer, keeper: Keeper, ask: bool = False) -> None:
        epochs = trainer.current_epoch + trainer.is_last_batch
        keeper.shield(trainer.global_step < (trainer.min_steps or 0) or epochs < (trainer.min_epochs or 0))
        if keeper.should_stop() if ask else keeper.is_stopping:
            trainer.should_stop = True
            if keeper.request and not keeper.request.automatic:
                trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = 0, None

    def _training(self, trainer: Trainer, keeper: Keeper) -> dict[str, float]:
        """The rate, and the mean loss since the last call."""
        values = {}
        if self._losses:  # Lightning has divided each by the batches that it accumulates
            mean = torch.stack(self._losses).float().mean().item()
            values["train/loss"] = mean * trainer.accumulate_grad_batches
            self._losses.clear()
        elif not self._shares_folder:  # this step has been logged
            return {}
        if trainer.optimizers and (rate := trainer.optimizers[0].param_groups[0].get("lr")) is not None:
            values["train/lr"] = float(rate) * keeper.lr_scale
        return values


def _step_of(trainer: Trainer) -> int:
    """The step that Lightning's loggers use. `global_step` is ahead of it, and counts every optimizer."""
    return trainer.fit_loop.epoch_loop._batches_that_stepped


def _last_step(trainer: Trainer) -> int | None:
    limits = [trainer.max_steps]
    if math.isfinite(batches := trainer.num_training_batches):
        limits.append(math.ceil(batches / trainer.accumulate_grad_batches) * (trainer.max_epochs or -1))
    return min((limit - 1 for limit in limits if limit > 0), default=None)


def _folder_of(trainer: Trainer) -> str:
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger | CSVLogger):
            return logger.log_dir
    if not (logger_in_use := trainer.logger):
        return trainer.default_root_dir
    # Other loggers share their `save_dir` among all runs. ModelCheckpoint goes here too.
    version = logger_in_use.version
    leaf = version if isinstance(version, str) else f"version_{version}"
    return os.path.join(logger_in_use.save_dir or trainer.default_root_dir, str(logger_in_use.name), leaf)


def _carry_over(weights: pytorch.TorchWeights, old: Path, new: Path, best: Best) -> None:
    """Outside Slurm a resumed run gets a new folder. The best that its checkpoint knew goes with it."""
    source = old / weights.filename
    if os.path.lexists(new / weights.filename) or not source.is_file() or weights.read(source)[1] != best:
        return
    refuse_if_alive(new)
    with writing_to(new), source.open("rb") as original:
        new.mkdir(parents=True, exist_ok=True)
        Folder(new).replace(weights.filename, lambda copy: shutil.copyfileobj(original, copy))
