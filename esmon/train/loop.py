"""The training loop."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from esmon.control.files import Folder
from esmon.errors import EsmonError
from esmon.keeper import Keeper, direction_of, refuse_if_alive, writing_to
from esmon.keeper.pytorch import RateCuts, TorchWeights, resuming_from, to_host, write
from esmon.logs.writer import has_events
from esmon.settings import Mode, Rule
from esmon.train.learner import Batch, Learner, Measure, Precision

BEST, LAST = "best.pt", "last.pt"
MOST_STEPS_A_POINT = 100  # train/loss is a mean over at most this many steps


@dataclass(frozen=True)
class Result:
    stopped: bool  # by a request or the rule, not for want of epochs
    reason: str | None
    metric: str
    best_step: int | None  # None when no evaluation was finite, and so nothing was restored
    best_value: float | None
    last_step: int
    checkpoint: Path | None  # None when there is no best, or the disk refused it
    test: Mapping[str, float]


def fit(
    model: nn.Module,
    optimizer: Optimizer,
    train_loader: Iterable[Batch],
    val_loader: Iterable[Batch],
    *,
    loss_fn: Callable[[Any, Any], Tensor],
    logdir: str | os.PathLike[str],
    epochs: int,
    metrics: Mapping[str, Measure] | None = None,
    judged_by: str | None = None,
    mode: Mode | None = None,
    test_loader: Iterable[Batch] | None = None,
    scheduler: LRScheduler | None = None,
    rule: Rule | None = None,
    device: torch.device | str | None = None,
    precision: Precision = "fp32",
    resume: bool = False,
    overwrite: bool = False,
    on_evaluation: Callable[[int, int, Mapping[str, float]], object] | None = None,
) -> Result:
    """Train until stopped or out of epochs, and leave the best weights in `model`.

    Parameters
    ----------
    train_loader, val_loader, test_loader
        Give batches of inputs and then targets. The test set is scored once, on the best weights.
    loss_fn, metrics
        Take outputs and targets, and return a mean over the batch. Metrics are logged as `val/<name>`.
    judged_by, mode
        What picks the best weights, and in which direction. Default: the rule's metric, else the loss.
    scheduler
        Stepped after each epoch; OneCycleLR and CyclicLR after each batch.
    rule
        Stop by this rule too. Without one, only the sentinel stops the job.
    device
        Default: the accelerator that the model is on, else CUDA when there is one, else the CPU.
    resume, overwrite
        Carry on with the run in `logdir`, if any, or replace it. With neither, a used folder is refused.
    on_evaluation
        Called with the epoch (from 1), the step and the validation scores.
    """
    logdir, metrics = Path(logdir), metrics or {}
    if epochs < 1:
        raise EsmonError(f"epochs must be 1 or more, not {epochs}")
    metric, mode = _judged(metrics, judged_by, mode, rule, scheduler)
    learner = Learner(model, optimizer, loss_fn, scheduler, device, precision)
    _claim(logdir, resume, overwrite)
    epoch, step = _load_last(logdir, learner) if resume else (0, None)
    batches = _length(train_loader)

    with Keeper(
        logdir,
        TorchWeights(model),
        metric=metric,
        mode=mode,
        rule=rule,
        planned_steps=batches and batches * epochs,
        resume=resume,
        step=step,
        on_cut=(cuts := RateCuts([optimizer])),
    ) as keeper:
        while epoch < epochs and not keeper.should_stop():
            is_whole = _train_epoch(learner, train_loader, keeper)
            epoch += 1
            # The rule has had its say on this run; a person may be cutting short its best epoch yet.
            if not is_whole and keeper.request and keeper.request.automatic:
                break
            scores = learner.score(val_loader, metrics, "val")
            keeper.evaluated(keeper.step, scores)
            if is_whole:
                learner.end_epoch(scores[metric])
                state = {**learner.state_dict(), "epoch": epoch, "step": keeper.step}
                keeper.save(LAST, partial(write, state=to_host(state)))
            if on_evaluation:
                on_evaluation(epoch, keeper.step, scores)

        cuts.remove()
        best = keeper.restore()
        model.eval()
        test = learner.score(test_loader, metrics, "test") if best and test_loader is not None else {}
        keeper.tested(test)

    return Result(
        stopped=keeper.request is not None,
        reason=keeper.request.reason if keeper.request else None,
        metric=metric,
        best_step=best.step if best else None,
        best_value=best.value if best else None,
        last_step=keeper.step,
        checkpoint=keeper.checkpoint,
        test=test,
    )


def _train_epoch(learner: Learner, loader: Iterable[Batch], keeper: Keeper) -> bool:
    """Return whether the epoch ran to its end."""
    # Equal stretches: a mean over the few steps left at an epoch's end would look like a spike.
    batches = _length(loader) or MOST_STEPS_A_POINT
    stretch = math.ceil(batches / math.ceil(batches / MOST_STEPS_A_POINT))
    first_step = step = keeper.step
    losses: list[Tensor] = []

    def log() -> None:
        if losses:
            mean = torch.stack(losses).float().mean().item()
            keeper.log(step, {"train/loss": mean, "train/lr": learner.learning_rate * keeper.lr_scale})
            losses.clear()

    learner.model.train()
    for batch in loader:
        if step > first_step and keeper.should_stop(step):
            log()
            return False
        losses.append(learner.step(batch))
        step += 1
        if len(losses) == stretch:
            log()
    if step == first_step:
        raise EsmonError("the training loader gave no batches; a generator lasts for one epoch only")
    log()
    return True


def _judged(
    metrics: Mapping[str, Measure],
    judged_by: str | None,
    mode: Mode | None,
    rule: Rule | None,
    scheduler: LRScheduler | None,
) -> tuple[str, Mode]:
    """The one series, and its direction, on which the best weights, the rule and the scheduler all agree."""
    if "loss" in metrics:
        raise EsmonError("no metric may be named 'loss': val/loss comes from loss_fn")
    rule = rule or Rule()
    names = {f"val/{name.removeprefix('val/')}" for name in (judged_by, rule.metric) if name} or {"val/loss"}
    if len(names) > 1 or len({mode, rule.mode} - {None}) > 1:
        raise EsmonError("judged_by and mode must agree with the rule's metric and mode")
    metric, logged = names.pop(), [f"val/{name}" for name in ("loss", *metrics)]
    if metric not in logged:
        raise EsmonError(f"cannot judge by {judged_by or rule.metric!r}: choose from {', '.join(logged)}")
    mode = direction_of(metric, mode or rule.mode)
    if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode != mode:
        raise EsmonError(f"ReduceLROnPlateau is stepped with {metric}, so its mode must be {mode!r}")
    return metric, mode


def _claim(logdir: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise EsmonError("resume and overwrite exclude each other")
    is_used = any(os.path.lexists(logdir / name) for name in (BEST, LAST)) or has_events(logdir)
    if is_used and not (resume or overwrite):
        raise EsmonError(
            f"{logdir} already holds a run: choose another folder, or ask to resume or overwrite"
        )
    if overwrite:  # last.pt before best.pt, so that no crash leaves a resumable run without its best
        refuse_if_alive(logdir)
        with writing_to(logdir):
            Folder(logdir).remove(LAST)


def _load_last(logdir: Path, learner: Learner) -> tuple[int, int | None]:
    """Take up `last.pt`, if the job got as far as writing it, and return the epochs that it has done."""
    if not (logdir / LAST).exists():
        return 0, None
    with resuming_from(logdir / LAST) as state:
        learner.load_state_dict(state)
        return state["epoch"], state["step"]


def _length(loader: Iterable[Batch]) -> int | None:
    with suppress(TypeError):  # a DataLoader has __len__ even when its stream of data has no length
        return len(loader) if isinstance(loader, Sized) else None
    return None
