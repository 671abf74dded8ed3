"""One model for each framework whose every figure can be worked out by hand.

Its one weight starts at 0 and grows by the learning rate, 1, at each of an epoch's 4 steps. Its validation
loss is the distance from 12. So the best comes after three epochs, and a weight shows its step.
"""

import torch
from hardware import DEVICE
from lightning.pytorch import LightningModule
from lightning.pytorch import Trainer as LightningTrainer
from torch.utils.data import DataLoader
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

GOAL, BATCHES = 12, 4


class Walker(LightningModule):
    def __init__(self, at=None, schedule=None, also=None):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros(()))
        self.at, self.schedule, self.also = at or {}, schedule, also

    def training_step(self, batch):
        self.at.get(self.global_step + 1, int)()
        self.log("train_loss", 1000 - self.w)
        return 1000 - self.w

    def validation_step(self, batch):
        self.log("val_loss", (self.w - GOAL).abs() + self.global_rank)
        if self.also:
            self.also(self)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 1.0)
        return ([optimizer], [self.schedule(optimizer)]) if self.schedule else optimizer


class Wanderer(Walker):
    """Each validation example is a goal of its own, so ranks disagree about the best."""

    def validation_step(self, goals):
        distances = (self.w - goals).abs()
        self.log("val_loss", distances.mean())
        self.log("val_total", distances.sum(), reduce_fx="sum")
        self.log("val_worst", distances.max(), reduce_fx="max")

    def on_validation_epoch_end(self):
        self.log("val_ranks", 1.0, reduce_fx="sum", sync_dist=True)


def fit_lightning(folder, model, *callbacks, resume=None, validation=None, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": DEVICE}
    options = {"devices": 1, "max_epochs": 8, "log_every_n_steps": 2, **quiet, **options}
    trainer = LightningTrainer(default_root_dir=folder, callbacks=list(callbacks), **options)
    train, single = (DataLoader(torch.zeros(n * trainer.world_size, 1)) for n in (BATCHES, 1))
    trainer.fit(model, train, validation or single, ckpt_path=resume)
    return trainer


class Strider(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros(()))

    def forward(self, labels):
        return {"loss": 1000 - self.w if self.training else (self.w - GOAL).abs(), "logits": labels * self.w}


class At(TrainerCallback):
    """Calls a function during each step that it is given."""

    def __init__(self, at):
        self.at = at

    def on_step_begin(self, args, state, control, **parts):
        self.at.get(state.global_step + 1, int)()


def trainer_for(folder, model, *callbacks, sets=None, compute_metrics=None, **options):
    plain = {"learning_rate": 1.0, "optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0}
    options = {"eval_strategy": "epoch", "save_strategy": "no", "num_train_epochs": 8, **plain, **options}
    args = TrainingArguments(
        str(folder),
        per_device_train_batch_size=1,
        logging_steps=2,
        use_cpu=DEVICE == "cpu",
        disable_tqdm=True,
        **options,
    )
    rows = [{"labels": 1.0}] * args.world_size
    validation = dict.fromkeys(sets, rows) if sets else rows
    trainer = Trainer(
        model,
        args,
        train_dataset=rows * BATCHES,
        eval_dataset=validation,
        callbacks=list(callbacks),
        compute_metrics=compute_metrics,
    )
    trainer.remove_callback(PrinterCallback)
    return trainer
