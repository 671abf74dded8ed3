"""Which of a job's figures decides."""

from collections.abc import Collection
from pathlib import Path

from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from esmon.errors import EsmonError
from esmon.keeper import direction_of
from esmon.keeper.referee import pick_metric
from esmon.settings import Mode, Rule

LOSS = "val/loss"


def judged(
    metrics: Collection[str], judged_by: str | None, mode: Mode | None, rule: Rule | None
) -> tuple[str, Mode]:
    """The one series, and its direction, on which the best weights and the rule agree."""
    if "loss" in metrics:
        raise EsmonError("no metric may be named 'loss': val/loss comes from loss_fn")
    rule, logged = rule or Rule(), [LOSS, *(f"val/{name}" for name in metrics)]
    names = {f"val/{name.removeprefix('val/')}" for name in (judged_by, rule.metric) if name}
    if len(names) > 1 or len({mode, rule.mode} - {None}) > 1:
        raise EsmonError("judged_by and mode must agree with the rule's metric and mode")
    mode = mode or rule.mode
    if not names:  # as a monitor would choose, going by the names alone
        metric, natural = pick_metric(Path(), dict.fromkeys(logged, 0.5), None)
        if mode not in (None, natural):
            raise EsmonError(f"mode {mode!r} goes against {metric}: name the metric that you mean")
        return metric, natural
    if (metric := names.pop()) not in logged:
        raise EsmonError(f"cannot judge by {judged_by or rule.metric!r}: choose from {', '.join(logged)}")
    return metric, direction_of(metric, mode)


def followed_by(scheduler: LRScheduler | None, metric: str, mode: Mode) -> str:
    """What a ReduceLROnPlateau is given: the judged series if the directions agree, else the loss."""
    if not isinstance(scheduler, ReduceLROnPlateau) or scheduler.mode == mode:
        return metric
    if scheduler.mode == "max":
        raise EsmonError(f"ReduceLROnPlateau is stepped with {metric}, so its mode must be 'min'")
    return LOSS
