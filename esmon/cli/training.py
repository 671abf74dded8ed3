"""What `esmon train` and `esmon tune` share: the options that make a task and a recipe."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal

from esmon.cli.amounts import COUNT, SHARE, number
from esmon.errors import EsmonError
from esmon.settings import Rule

if TYPE_CHECKING:
    from esmon.train import Task
    from esmon.train.recipe import Recipe, Schedule

DROP_AT = (20,)


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--task", help="digits, an .npz file, or module:function, which returns an esmon.train.Task.")
    add(
        "--batch-size",
        metavar="N",
        type=COUNT,
        help="Examples in a batch, on each rank. Default: the task's, which is 64 for those built in.",
    )
    add(
        "--width",
        metavar="N",
        type=number(1, 8192, whole=True),
        help="Units in each of the built-in model's two hidden layers. Default: 128.",
    )
    add("--dropout", metavar="SHARE", type=number(0, 0.999), help="The share of hidden units dropped.")
    add("--optimizer", choices=("sgd", "adamw"), help="Default: %(default)s.")
    add("--momentum", type=number(0, 0.9999), help="SGD's, or AdamW's first beta. Default: %(default)s.")
    add(
        "--schedule",
        choices=("constant", "step", "cosine"),
        help="How the learning rate falls over the epochs. Default: %(default)s.",
    )
    add(
        "--drop-at",
        metavar="EPOCH",
        type=COUNT,
        action="append",
        help="The epoch after which the step schedule lowers the rate; may be repeated. Default: 20.",
    )
    add(
        "--drop-factor",
        metavar="SHARE",
        type=SHARE,
        help="What the step schedule multiplies the rate by. Default: 0.1.",
    )
    add(
        "--clip-norm",
        metavar="NORM",
        type=number(1e-30, 1e30),
        help="The most that a gradient's norm may be.",
    )
    add("--accumulate", metavar="N", type=COUNT, help="Batches in a step. Default: %(default)s.")
    add("--evaluate-every", metavar="N", type=COUNT, help="Steps between evaluations. Default: an epoch.")
    add(
        "--seed",
        type=number(0, 2**62, whole=True),
        help="Seeds the first weights and the order of the batches, but not the split. Default: %(default)s.",
    )
    add("--device", help="Default: CUDA or MPS if there is one, else the CPU.")
    add("--precision", choices=("fp32", "bf16", "fp16"), help="Of the forward pass. Default: %(default)s.")
    add("--compile", action="store_true", help="Train through torch.compile.")
    parser.set_defaults(**vars(TrainingOptions()))


@dataclass(frozen=True)
class TrainingOptions:
    """`tune.plan` lists these in this order, so another order would refuse to resume a search."""

    task: str | None = None
    batch_size: int | None = None
    width: int | None = None
    dropout: float | None = None
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: float = 0.9
    schedule: Schedule = "constant"
    drop_at: list[int] = field(default_factory=list)
    drop_factor: float | None = None
    clip_norm: float | None = None
    accumulate: int = 1
    evaluate_every: int | None = None
    seed: int = 0
    device: str | None = None
    precision: str = "fp32"
    compile: bool = False

    @classmethod
    def of(cls, given: Namespace) -> TrainingOptions:
        return cls(**{each.name: getattr(given, each.name) for each in fields(cls)})

    def __post_init__(self) -> None:
        if self.schedule != "step" and (self.drop_at or self.drop_factor is not None):
            raise EsmonError("--drop-at and --drop-factor need --schedule step")

    def load_task(self, rule: Rule, label_noise: float = 0) -> Task:
        from esmon.train import sources

        task = sources.load(self.task or "digits", self.width, label_noise)
        if rule.metric and rule.metric.removeprefix("val/") != (task.judged_by or "").removeprefix("val/"):
            task = replace(task, judged_by=rule.metric, mode=None)
        return replace(task, mode=rule.mode or task.mode)

    def recipe(self, batch_size: int, epochs: int, lr: float, weight_decay: float) -> Recipe:
        from esmon.train.recipe import Recipe

        drop_at = tuple(self.drop_at or DROP_AT) if self.schedule == "step" else ()
        factor = Recipe.drop_factor if self.drop_factor is None else self.drop_factor
        shared = self._pick("dropout", "optimizer", "momentum", "schedule", "seed")
        size = self.batch_size or batch_size
        return Recipe(lr, size, epochs, weight_decay, drop_at=drop_at, drop_factor=factor, **shared)

    def for_fit(self) -> dict[str, Any]:
        return self._pick("clip_norm", "accumulate", "evaluate_every", "device", "precision", "compile")

    def _pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def figures(scores: Mapping[str, float | None]) -> str:
    return "  ".join(f"{name} {'nan' if value is None else f'{value:.4g}'}" for name, value in scores.items())
