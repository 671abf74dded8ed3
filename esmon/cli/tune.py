"""`esmon tune`: search the learning rate, weight decay and batch size."""

import math
import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.cli import config, options, training
from esmon.cli.amounts import number
from esmon.cli.extra import needing_torch
from esmon.cli.spelling import flag
from esmon.cli.training import TrainingOptions, figures

if TYPE_CHECKING:
    from esmon.train.recipe import Recipe
    from esmon.train.trials import Trial
    from esmon.train.tuning import Stage

SUMMARY = "Search the learning rate, then weight decay, then the batch size, and train the final model."
EXAMPLES = ("esmon tune runs/search",)


def declare(parser: ArgumentParser) -> None:
    parser.description = f"""{SUMMARY} Each trial is an early-stopped run in LOGDIR, which the dashboard can
        watch. Only the final model sees the test set. Run the same command again to resume. The default task
        is digits."""
    options.add_logdir(parser, "The folder for the trials.")
    parser.add_argument(
        "--epochs",
        metavar="N",
        type=number(2, 2**31, whole=True),  # timing a trial takes two
        default=100,
        help="The most passes over the training set in a trial. Default: %(default)s.",
    )
    parser.add_argument("--resume", action="store_true", help=SUPPRESS)  # implied; `esmon train` has it
    training.declare(parser)
    options.add_rule(parser)


def run(given: Namespace) -> None:
    given.task, given.patience = given.task or "digits", given.patience or "auto"
    logdir, epochs = given.logdir, given.epochs
    chosen, flags = TrainingOptions.of(given), options.rule_flags(given)
    rule = config.parse_rule(flags)
    with needing_torch():
        from esmon.train import devices, judging, loaders, tuning
        from esmon.train.trials import FINAL, Trials

        task = chosen.load_task(rule)
    judging.judged(task.metrics, task.judged_by, task.mode, rule)  # a mistake must not claim the folder
    task.new_model(chosen.dropout)
    ranks = devices.join(devices.choose(chosen.device))

    def say(*lines: str) -> None:
        if ranks.rank == 0:
            print(*lines, sep="\n", flush=True)

    def train(recipe: Recipe, folder: Path, test: bool) -> None:
        recipe.run(task, folder, rule, ranks, test=test, resume=True, **chosen.for_fit())

    def show(trial: Trial) -> None:
        say(f"{trial.name:<16}{figures({'train/loss': trial.training_loss, trial.metric: trial.best})}")

    plan = shlex.join([*_words(replace(chosen, device=None), flags), "--epochs", str(epochs)])
    trials = Trials(logdir, {"options": plan, "ranks": str(ranks.size)}, train, ranks, show)
    examples = loaders.length(task.loader(task.train, 1, ranks))
    start = chosen.recipe(task.batch_size, epochs, lr=0, weight_decay=0)
    stages = tuning.search(start, examples, trials.run)
    final = trials.run(FINAL, stages[-1].winner.recipe)

    best = final.recipe
    found = ["--lr", f"{best.lr:g}", "--weight-decay", f"{best.weight_decay:g}", "--epochs", str(epochs)]
    in_force = {name: value for name, value in flags.items() if value is not False}
    again = _words(replace(chosen, batch_size=best.batch_size), in_force)
    launcher = "esmon" if ranks.size == 1 else f"torchrun --nproc-per-node {ranks.size} -m esmon"
    say("", *_table(stages), "")
    say(f"final model: {figures({final.metric: final.best, **final.test})}")
    say(f"best weights: {logdir / FINAL / 'best.pt'}", "", "train it again with:")
    say(f"{launcher} train {shlex.join([str(logdir / 'again'), *found, *again])}")


def _words(chosen: TrainingOptions, flags: Mapping[str, object]) -> list[str]:
    """These options and rule flags as words. `tune.plan` holds them, so others would refuse a resume."""
    defaults, words = vars(TrainingOptions()), []
    for name, given in {**vars(chosen), **flags}.items():
        if given != defaults.get(name):
            for value in given if isinstance(given, list) else [given]:
                words += [flag(name)] if value is True else [flag(name), str(value)]
    return words


def _table(stages: Sequence[Stage]) -> list[str]:
    metric = stages[0].winner.metric
    lines = [_row("", "TRIAL", "LR", "DECAY", "BATCH", "TRAIN LOSS", metric, "SECONDS")]
    for stage in stages:
        lines.append(stage.title + _race(stage))
        for trial in stage.trials:
            recipe = trial.recipe
            seconds = trial.seconds_to(trial.cost if stage.target is None else stage.target)
            tried = (recipe.lr, recipe.weight_decay, recipe.batch_size)
            numbers = (*tried, trial.training_loss, trial.best, seconds)
            cells = (f"{value:.4g}" if math.isfinite(value) else "-" for value in numbers)
            lines.append(_row("*" if trial is stage.winner else "", trial.name, *cells))
    return lines


def _race(stage: Stage) -> str:
    if stage.target is None:
        return ""
    return f": seconds to reach {stage.target if stage.winner.mode == 'min' else -stage.target:.4g}"


def _row(mark: str, name: str, *cells: str) -> str:
    widths = (8, 8, 6, 11, 13, 8)
    return f"{mark:<2}{name:<15}" + " ".join(
        f"{cell:>{width}}" for cell, width in zip(cells, widths, strict=True)
    )
