"""`fit`: puts the parts of a job together, runs its loop, and hands back the best weights."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from tqdm.auto import tqdm

from esmon.errors import EsmonError
from esmon.keeper import Keeper
from esmon.settings import Mode, Rule
from esmon.train import devices, judging, loaders
from esmon.train.batches import Forward, plain_forward
from esmon.train.course import Course
from esmon.train.examiner import Examiner
from esmon.train.gauge import LossGauge
from esmon.train.last import Last
from esmon.train.learner import Learner, Precision
from esmon.train.loaders import Loader
from esmon.train.loop import Loop, OnEvaluation
from esmon.train.schedule import Interval, Schedule
from esmon.train.scoring import Metrics
from esmon.train.weights import weights_of

HYPERPARAMETERS = "hparams.json"


@dataclass(frozen=True)
class Result:
    stopped: bool  # by a request or the rule, not for want of epochs
    reason: str | None
    metric: str
    best_step: int | None  # None when nothing was restored, as when no evaluation was finite
    best_value: float | None
    last_step: int
    checkpoint: Path | None  # None when there is no best, or the disk refused it
    validation: Mapping[str, float]  # of the restored weights
    test: Mapping[str, float]


def fit(
    model: nn.Module,
    optimizer: Optimizer,
    train_loader: Loader,
    val_loader: Loader,
    *,
    loss_fn: Callable[[Any, Any], Tensor],
    logdir: str | os.PathLike[str],
    epochs: int,
    metrics: Metrics | None = None,
    judged_by: str | None = None,
    mode: Mode | None = None,
    rule: Rule | None = None,
    test_loader: Loader | None = None,
    forward: Forward = plain_forward,
    scheduler: LRScheduler | None = None,
    scheduler_interval: Interval | None = None,
    evaluate_every: int | None = None,
    accumulate: int = 1,
    clip_norm: float | None = None,
    device: devices.Device = None,
    precision: Precision = "fp32",
    compile: bool | str = False,
    resume: bool = False,
    overwrite: bool = False,
    log_distance: bool = True,
    hyperparameters: Mapping[str, object] | None = None,
    progress: bool | None = None,
    on_evaluation: OnEvaluation | None = None,
) -> Result:
    """Train until stopped or out of epochs, and leave the best weights in `model`.

    Under torchrun, call it on every rank, each with its own shard of the data.

    Parameters
    ----------
    train_loader, val_loader, test_loader
        Give tuples of inputs and then targets, or dicts. The test set is scored once, on the best weights.
    loss_fn
        Takes a batch's outputs and targets, and returns their mean loss.
    metrics
        Functions of all the outputs and targets, `Mean`s or torchmetrics. Logged as `val/<name>`.
    judged_by, mode
        What picks the best weights, and in which direction. Default: the rule's metric, else the main
        score among `metrics`, else the loss.
    rule
        Stop, or cut the rate, by this rule too. Without one, only requests from outside act.
    forward
        Takes the model and a batch, and returns outputs and targets: for batches of any other layout.
    scheduler, scheduler_interval
        Stepped after each epoch by default; OneCycleLR and CyclicLR after each step; ReduceLROnPlateau
        after each evaluation.
    evaluate_every
        Steps between evaluations. Default: an epoch.
    accumulate, clip_norm
        Batches in a step, and the most that the norm of its gradient may be.
    device
        Default: the accelerator that the model is on, else CUDA or MPS if there is one, else the CPU.
    compile
        Train through `torch.compile`: True, or a backend's name.
    resume, overwrite
        Carry on with the run in `logdir`, if any, or replace it. With neither, a used folder is refused.
    log_distance
        Log how far the weights are from their start, a copy of which is kept on the host.
    hyperparameters
        Saved as `hparams.json`, for comparing runs.
    progress
        Show a bar. Default: on a terminal.
    on_evaluation
        Called on every rank with the epoch (from 1), the step and the validation scores.
    """
    metrics = metrics or {}
    _check_positive(epochs=epochs, accumulate=accumulate, evaluate_every=evaluate_every, clip_norm=clip_norm)
    metric, mode = judging.judged(metrics, judged_by, mode, rule)
    followed = judging.followed_by(scheduler, metric, mode)
    device = devices.choose(device, model)
    ranks = devices.join(device)
    learner = Learner(
        model,
        optimizer,
        loss_fn,
        Schedule(scheduler, scheduler_interval),
        device,
        precision,
        ranks=ranks,
        forward=forward,
        clip_norm=clip_norm,
        compile=compile,
        log_distance=log_distance and ranks.rank == 0,
    )
    examiner = Examiner(learner, metrics, ranks)
    course = Course(train_loader, val_loader, epochs, accumulate, evaluate_every, device, ranks)
    gauge = LossGauge(course.steps_between_evaluations, device, ranks)
    last = Last(Path(logdir).absolute(), learner, course, gauge, ranks)
    is_resumed = last.claim(resume, overwrite)

    with (
        closing(learner),
        Keeper(
            logdir,
            weights_of(learner.model, loss_fn, ranks),
            metric=metric,
            mode=mode,
            rule=rule and replace(rule, metric=None),  # which may lack the "val/"
            planned_steps=course.planned_steps,
            resume=resume,
            step=course.step if is_resumed else None,
            ranks=ranks,
            on_cut=learner.cut,
            defer_signals=True,
        ) as keeper,
        _bar(course, progress if ranks.rank == 0 else False) as bar,
    ):
        if hyperparameters and not is_resumed:
            keeper.save(HYPERPARAMETERS, described(hyperparameters))
        Loop(learner, examiner, course, gauge, last, keeper, bar, followed, on_evaluation).run()
        validation, test = {}, {}
        if best := keeper.restore():
            validation = examiner.score(course.validation, "val")
            keeper.revalidated(validation)
            if test_loader is not None:
                test = examiner.score(loaders.for_scoring(test_loader), "test")
                keeper.tested(test)
        model.eval()

    return Result(
        stopped=keeper.request is not None,
        reason=keeper.request.reason if keeper.request else None,
        metric=metric,
        best_step=best.step if best else None,
        best_value=best.value if best else None,
        last_step=course.step,
        checkpoint=keeper.checkpoint,
        validation=validation,
        test=test,
    )


def described(settings: Mapping[str, object]) -> bytes:
    return json.dumps(dict(settings), indent=1, default=str).encode() + b"\n"


def _bar(course: Course, is_shown: bool | None) -> tqdm[Any]:
    """None: only on a terminal."""
    is_hidden = None if is_shown is None else not is_shown
    return tqdm(total=course.planned_steps, initial=course.step, unit="step", disable=is_hidden, leave=False)


def _check_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not value > 0:
            raise EsmonError(f"{name} must be more than 0, not {value}")
