"""`esmon tune`: search the learning rate, weight decay and batch size."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from esmon.cli.options import NO_OPTIONS, Flag, RuleOptions
from esmon.cli.train import DEFAULTS, TrainingOptions, figures, flag, needing_torch
from esmon.errors import EsmonError

if TYPE_CHECKING:
    from esmon.train.recipe import Recipe
    from esmon.train.trials import Trial
    from esmon.train.tuning import Stage


def tune(
    logdir: Path,
    /,
    *,
    epochs: int = 100,
    resume: Annotated[Flag, Parameter(show=False)] = False,  # implied; accepted, as by `esmon train`
    training: TrainingOptions = DEFAULTS,
    rule: RuleOptions = NO_OPTIONS,
) -> None:
    """Search the learning rate, then weight decay, then the batch size, and train the final model.

    Each trial is an early-stopped run in LOGDIR, which the dashboard can watch. Only the final model sees
    the test set. Run the same command again to resume. The default task is digits.

    Parameters
    ----------
    logdir
        The folder for the trials.
    epochs
        The most passes over the training set in a trial.
    """
    training, rule = (
        replace(training, task=training.task or "digits"),
        replace(rule, patience=rule.patience or "auto"),
    )
    settings = rule.rule()
    training.check(epochs=epochs)
    if epochs < 2:
        raise EsmonError("--epochs must be 2 or more, so that a trial can be timed")
    with needing_torch():
        from esmon.train import devices, judging, loaders, tuning
        from esmon.train.trials import FINAL, Trials

        task = training.load_task(settings)
    judging.judged(task.metrics, task.judged_by, task.mode, settings)  # a mistake must not claim the folder
    task.new_model(training.dropout)
    ranks = devices.join(devices.choose(training.device))

    def say(*lines: str) -> None:
        if ranks.rank == 0:
            print(*lines, sep="\n", flush=True)

    def train(recipe: "Recipe", folder: Path, test: bool) -> None:
        recipe.run(task, folder, settings, ranks, test=test, resume=True, **training.for_fit())

    def show(trial: "Trial") -> None:
        say(f"{trial.name:<16}{figures({'train/loss': trial.training_loss, trial.metric: trial.best})}")

    options = [*_flags(replace(training, device=None), DEFAULTS), *_flags(rule, NO_OPTIONS)]
    trials = Trials(
        logdir,
        {"options": shlex.join([*options, "--epochs", str(epochs)]), "ranks": str(ranks.size)},
        train,
        ranks,
        show,
    )
    examples = loaders.length(task.loader(task.train, 1, ranks))
    start = training.recipe(task.batch_size, epochs, lr=0, weight_decay=0)
    stages = tuning.search(start, examples, trials.run)
    final = trials.run(FINAL, stages[-1].winner.recipe)

    best = final.recipe
    found = ["--lr", f"{best.lr:g}", "--weight-decay", f"{best.weight_decay:g}", "--epochs", str(epochs)]
    given = [*_flags(replace(training, batch_size=best.batch_size), DEFAULTS), *_flags(rule, NO_OPTIONS)]
    launcher = "esmon" if ranks.size == 1 else f"torchrun --nproc-per-node {ranks.size} -m esmon"
    say("", *_table(stages), "")
    say(f"final model: {figures({final.metric: final.best, **final.test})}")
    say(f"best weights: {logdir / FINAL / 'best.pt'}", "", "train it again with:")
    say(f"{launcher} train {shlex.join([str(logdir / 'again'), *found, *given])}")


def _flags(options: object, defaults: object) -> list[str]:
    """The command line that gives these options."""
    words = []
    for name, given in vars(options).items():
        if given != getattr(defaults, name):
            for value in given if isinstance(given, tuple) else [given]:
                words += [flag(name)] if value is True else [flag(name), str(value)]
    return words


def _table(stages: "Sequence[Stage]") -> list[str]:
    metric = stages[0].winner.metric
    lines = [_row("", "TRIAL", "LR", "DECAY", "BATCH", "TRAIN LOSS", metric, "SECONDS")]
    for stage in stages:
        lines.append(stage.title + _race(stage))
        for trial in stage.trials:
            recipe, seconds = (
                trial.recipe,
                trial.seconds_to(trial.cost if stage.target is None else stage.target),
            )
            numbers = (
                recipe.lr,
                recipe.weight_decay,
                recipe.batch_size,
                trial.training_loss,
                trial.best,
                seconds,
            )
            cells = (f"{value:.4g}" if math.isfinite(value) else "-" for value in numbers)
            lines.append(_row("*" if trial is stage.winner else "", trial.name, *cells))
    return lines


def _race(stage: "Stage") -> str:
    if stage.target is None:
        return ""
    return f": seconds to reach {stage.target if stage.winner.mode == 'min' else -stage.target:.4g}"


def _row(mark: str, name: str, *cells: str) -> str:
    widths = (8, 8, 6, 11, 13, 8)
    return f"{mark:<2}{name:<15}" + " ".join(
        f"{cell:>{width}}" for cell, width in zip(cells, widths, strict=True)
    )
