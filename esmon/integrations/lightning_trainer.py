"""What the callback needs of Lightning's Trainer, and has no public way to ask."""

import math
import os

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger


def save_last(trainer: Trainer) -> None:
    """Where `ckpt_path="last"` finds it. Not within a validation, which Lightning cannot resume whole."""
    saver = next((each for each in trainer.checkpoint_callbacks if isinstance(each, ModelCheckpoint)), None)
    if saver and saver.dirpath and not trainer.validating:
        path = os.path.join(saver.dirpath, f"{saver.CHECKPOINT_NAME_LAST}-interrupted{saver.FILE_EXTENSION}")
        # `trainer.save_checkpoint` would wait for the other ranks, which may never come.
        trainer.strategy.save_checkpoint(trainer._checkpoint_connector.dump_checkpoint(False), path)


def has_trained(trainer: Trainer) -> bool:
    return bool(trainer.global_step or step_of(trainer))


def updates_of(trainer: Trainer) -> tuple[int, int]:
    """Changes with the weights. `global_step` stays 0 in a module that steps bare optimizers itself."""
    return trainer.global_step, 0 if trainer.global_step else trainer.fit_loop.total_batch_idx


def step_of(trainer: Trainer) -> int:
    """The step that Lightning's loggers use. `global_step` is ahead of it, and counts every optimizer."""
    return trainer.fit_loop.epoch_loop._batches_that_stepped


def last_step(trainer: Trainer) -> int | None:
    limits = [trainer.max_steps]
    if math.isfinite(batches := trainer.num_training_batches):
        limits.append(math.ceil(batches / trainer.accumulate_grad_batches) * (trainer.max_epochs or -1))
    return min((limit - 1 for limit in limits if limit > 0), default=None)


def folder_of(trainer: Trainer) -> str:
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger | CSVLogger):
            return logger.log_dir
    if not (logger_in_use := trainer.logger):
        return trainer.default_root_dir
    # Other loggers share their `save_dir` among all runs. ModelCheckpoint goes here too.
    version = logger_in_use.version
    leaf = version if isinstance(version, str) else f"version_{version}"
    return os.path.join(logger_in_use.save_dir or trainer.default_root_dir, str(logger_in_use.name), leaf)


def resumes_validation(trainer: Trainer) -> bool:
    """Ask as a validation starts. Resumed within one, Lightning scores only as many batches as were left."""
    return trainer.fit_loop.epoch_loop.val_loop.batch_progress.current.ready > 0
