"""`esmon train`: the bundled harness on a built-in task, an `.npz` file or a task of the user's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from esmon.cli.options import NO_OPTIONS, Flag, RuleOptions
from esmon.errors import EsmonError
from esmon.report.text import printable
from esmon.settings import Rule

if TYPE_CHECKING:
    from esmon.train import Result, Task
    from esmon.train.recipe import Recipe

DEMO_BATCH_SIZE, DEMO_LABEL_NOISE, DEMO_EPOCH_SECONDS = 270, 0.3, 0.25
DROP_AT = (20,)
_RANGES = {
    "lr": (0, 1e30),
    "weight_decay": (0, 1e30),
    "epochs": (1, 2**31),
    "batch_size": (1, 2**31),
    "width": (1, 8192),
    "dropout": (0, 0.999),
    "momentum": (0, 0.9999),
    "drop_at": (1, 2**31),
    "drop_factor": (0, 1),
    "clip_norm": (1e-30, 1e30),
    "accumulate": (1, 2**31),
    "evaluate_every": (1, 2**31),
    "seed": (0, 2**62),
    "label_noise": (0, 1),
    "epoch_seconds": (0, 86400),
}


@Parameter(name="*", group=Group("Training"))
@dataclass(frozen=True)
class TrainingOptions:
    """
    Parameters
    ----------
    task
        digits, an .npz file, or module:function, which returns an esmon.train.Task.
    batch_size
        Examples in a batch, on each rank. Default: the task's, which is 64 for those built in.
    width
        Units in each of the built-in model's two hidden layers. Default: 128.
    dropout
        The share of hidden units dropped in training.
    optimizer
        How the weights follow the gradient.
    momentum
        SGD's momentum, or AdamW's first beta.
    schedule
        How the learning rate falls over the epochs.
    drop_at
        The epoch after which the step schedule lowers the rate; may be repeated. Default: 20.
    drop_factor
        What the step schedule multiplies the rate by. Default: 0.1.
    clip_norm
        The most that a gradient's norm may be.
    accumulate
        Batches in a step.
    evaluate_every
        Steps between evaluations. Default: an epoch.
    seed
        Seeds the first weights and the order of the batches, but not the split.
    device
        Default: CUDA or MPS if there is one, else the CPU.
    precision
        Of the forward pass.
    compile
        Train through torch.compile.
    """

    task: str | None = None
    batch_size: int | None = None
    width: int | None = None
    dropout: float | None = None
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: float = 0.9
    schedule: Literal["constant", "step", "cosine"] = "constant"
    drop_at: Annotated[tuple[int, ...], Parameter(negative="", show_default=False)] = ()
    drop_factor: float | None = None
    clip_norm: float | None = None
    accumulate: int = 1
    evaluate_every: int | None = None
    seed: int = 0
    device: str | None = None
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    compile: Flag = False

    def check(self, **others: float | None) -> None:
        for name, (low, high) in _RANGES.items():
            given = (vars(self) | others).get(name)
            for value in given if isinstance(given, tuple) else [given]:
                if value is not None and not low <= value <= high:
                    raise EsmonError(f"{flag(name)} must be from {low:g} to {high:g}, not {value}")
        if self.schedule != "step" and (self.drop_at or self.drop_factor is not None):
            raise EsmonError("--drop-at and --drop-factor need --schedule step")

    def load_task(self, rule: Rule, label_noise: float = 0) -> "Task":
        from esmon.train import sources

        task = sources.load(self.task or "digits", self.width, label_noise)
        if rule.metric and rule.metric.removeprefix("val/") != (task.judged_by or "").removeprefix("val/"):
            task = replace(task, judged_by=rule.metric, mode=None)
        return replace(task, mode=rule.mode or task.mode)

    def recipe(self, batch_size: int, epochs: int, lr: float, weight_decay: float) -> "Recipe":
        from esmon.train.recipe import Recipe

        drop_at = (self.drop_at or DROP_AT) if self.schedule == "step" else ()
        factor = Recipe.drop_factor if self.drop_factor is None else self.drop_factor
        shared = self._pick("dropout", "optimizer", "momentum", "schedule", "seed")
        size = self.batch_size or batch_size
        return Recipe(lr, size, epochs, weight_decay, drop_at=drop_at, drop_factor=factor, **shared)

    def for_fit(self) -> dict[str, Any]:
        return self._pick("clip_norm", "accumulate", "evaluate_every", "device", "precision", "compile")

    def _pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


DEFAULTS = TrainingOptions()


def train(
    logdir: Path,
    /,
    *,
    epochs: int = 300,
    lr: float = 0.02,
    weight_decay: float = 0,
    label_noise: float | None = None,
    epoch_seconds: float | None = None,
    resume: Flag = False,
    overwrite: Flag = False,
    quiet: Flag = False,
    training: TrainingOptions = DEFAULTS,
    rule: RuleOptions = NO_OPTIONS,
) -> None:
    """Train a model as a job that esmon can watch and stop.

    Without --task it is a demonstration: a small network on handwritten digits, in batches of 270, slowed
    down and made to overfit. It stops when a STOP file appears in LOGDIR, or by itself if --patience or
    --on-plateau is given. Then it restores its best weights and scores the test set.

    Parameters
    ----------
    logdir
        The folder for the log and the checkpoints.
    epochs
        The most passes over the training set.
    lr
        The learning rate.
    weight_decay
        The L2 penalty; decoupled under AdamW.
    label_noise
        The share of the demonstration's training labels that is drawn at random. Default: 0.3.
    epoch_seconds
        The least that an epoch of the demonstration lasts. Default: 0.25.
    resume
        Carry on with the run in LOGDIR, if there is one.
    overwrite
        Replace the run in LOGDIR, and its checkpoints.
    quiet
        Print only the result.
    """
    settings, has_rule = rule.rule(), rule.patience is not None or rule.on_plateau is not None
    if not has_rule and replace(rule, metric=None, mode=None) != NO_OPTIONS:
        raise EsmonError("the rule's options need --patience: without it, only a STOP file stops this job")
    training.check(
        epochs=epochs, lr=lr, weight_decay=weight_decay, label_noise=label_noise, epoch_seconds=epoch_seconds
    )
    if is_demo := training.task is None:
        label_noise = DEMO_LABEL_NOISE if label_noise is None else label_noise
        epoch_seconds = DEMO_EPOCH_SECONDS if epoch_seconds is None else epoch_seconds
    elif label_noise or epoch_seconds:
        raise EsmonError("--label-noise and --epoch-seconds are for the demonstration, not for --task")
    with needing_torch():
        from tqdm.auto import tqdm

        from esmon.train import devices

        task = training.load_task(settings, label_noise or 0)
    ranks = devices.join(devices.choose(training.device))

    def show(epoch: int, step: int, scores: Mapping[str, float]) -> None:
        with tqdm.external_write_mode():
            print(f"epoch {epoch}/{epochs}  step {step}  {figures(scores)}", flush=True)

    result = training.recipe(DEMO_BATCH_SIZE if is_demo else task.batch_size, epochs, lr, weight_decay).run(
        task,
        logdir,
        settings if has_rule else None,
        ranks,
        test=True,
        epoch_seconds=epoch_seconds or 0,
        resume=resume,
        overwrite=overwrite,
        progress=False if quiet else None,
        on_evaluation=None if quiet or ranks.rank else show,
        **training.for_fit(),
    )
    if ranks.rank == 0:
        _report(result, logdir)


@contextmanager
def needing_torch() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise EsmonError(
            f"training needs torch and scikit-learn ({error}): run pip install '.[train]' in a clone of esmon"
        ) from None


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def figures(scores: Mapping[str, float | None]) -> str:
    return "  ".join(f"{name} {'nan' if value is None else f'{value:.4g}'}" for name, value in scores.items())


def _report(result: "Result", logdir: Path) -> None:
    reason = f": {printable(result.reason)}" if result.reason else ""
    print(f"{'stopped' if result.stopped else 'finished'} at step {result.last_step}{reason}")
    if result.best_value is None:
        print(f"nothing restored: {result.metric} never had a finite value")
        return
    print(f"restored step {result.best_step}  {figures({**result.validation, **result.test})}")
    if result.checkpoint is None:
        raise EsmonError(f"the best weights could not be saved in {logdir}")
    print(f"best weights: {result.checkpoint}")
