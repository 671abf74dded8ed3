"""What a log says of its job's intentions: how long it will train, and which metric picks its best."""

from collections.abc import Mapping
from typing import NamedTuple

from esmon.logs.hyperparameters import Value
from esmon.series import Series
from esmon.settings import Mode

TRAINER_EPOCH = "train/epoch"  # only the HF Trainer logs this


class Plan(NamedTuple):
    steps: int | None = None
    metric: str | None = None
    mode: Mode | None = None
    restores: bool = False


def trainer_plan(settings: Mapping[str, Value], series: Mapping[str, Series]) -> Plan:
    """From the HF Trainer's arguments."""
    steps = _count(settings.get("max_steps"))
    epochs = settings.get("num_train_epochs")
    done = series.get(TRAINER_EPOCH)
    if (
        not steps
        and isinstance(epochs, int | float)
        and done
        and (done := done.current)
        and done.values[-1] > 0
    ):
        steps = _count(epochs * int(done.steps[-1]) / float(done.values[-1]))
    bare = str(settings.get("metric_for_best_model", "")).removeprefix("eval_")
    metric = next((name for name in (f"eval/{bare}", f"eval_{bare}") if name in series), None)
    greater = settings.get("greater_is_better")
    mode: Mode | None = None if greater is None or not metric else "max" if greater else "min"
    return Plan(steps, metric, mode, settings.get("load_best_model_at_end") is True)


def epoch_plan(settings: Mapping[str, Value]) -> Plan:
    """For a table that counts epochs, as those of Ultralytics and timm do."""
    return Plan(_count(settings.get("epochs")))


def _count(value: object) -> int | None:
    return round(value) if isinstance(value, int | float) and 1 <= value < 2**53 else None
