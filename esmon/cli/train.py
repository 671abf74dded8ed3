"""`esmon train`: the bundled harness on a built-in task, an `.npz` file or a task of the user's."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.cli import config, options, training
from esmon.cli.amounts import COUNT, SHARE, number
from esmon.cli.extra import needing_torch
from esmon.cli.training import TrainingOptions, figures
from esmon.errors import EsmonError
from esmon.report.text import printable

if TYPE_CHECKING:
    from esmon.train import Result

SUMMARY = "Train a model as a job that esmon can watch and stop."
EXAMPLES = ("esmon train runs/a", "esmon train runs/b --lr 0.05 --patience 5")
DEMO_BATCH_SIZE, DEMO_LABEL_NOISE, DEMO_EPOCH_SECONDS = 270, 0.3, 0.25


def declare(parser: ArgumentParser) -> None:
    parser.description = f"""{SUMMARY} Without --task it is a demonstration: a small network on handwritten
        digits, in batches of {DEMO_BATCH_SIZE}, slowed down and made to overfit. It stops when a STOP file
        appears in LOGDIR, or by itself if --patience or --on-plateau is given. Then it restores its best
        weights and scores the test set."""
    options.add_logdir(parser, "The folder for the log and the checkpoints.")
    add = parser.add_argument
    add(
        "--epochs",
        metavar="N",
        type=COUNT,
        default=300,
        help="The most passes over the training set. Default: %(default)s.",
    )
    add("--lr", type=number(0, 1e30), default=0.02, help="The learning rate. Default: %(default)s.")
    add(
        "--weight-decay",
        metavar="DECAY",
        type=number(0, 1e30),
        default=0,
        help="The L2 penalty; decoupled under AdamW. Default: %(default)s.",
    )
    add(
        "--label-noise",
        metavar="SHARE",
        type=SHARE,
        help=f"The share of the demonstration's labels drawn at random. Default: {DEMO_LABEL_NOISE}.",
    )
    add(
        "--epoch-seconds",
        metavar="SECONDS",
        type=number(0, 86400),
        help=f"The least that an epoch of the demonstration lasts. Default: {DEMO_EPOCH_SECONDS}.",
    )
    add("--resume", action="store_true", help="Carry on with the run in LOGDIR, if there is one.")
    add("--overwrite", action="store_true", help="Replace the run in LOGDIR, and its checkpoints.")
    add("--quiet", action="store_true", help="Print only the result.")
    training.declare(parser)
    options.add_rule(parser)


def run(given: Namespace) -> None:
    flags = options.rule_flags(given)
    rule, has_rule = config.parse_rule(flags), bool(flags.keys() & {"patience", "on_plateau"})
    if not has_rule and flags.keys() - {"metric", "mode"}:
        raise EsmonError("the rule's options need --patience: without it, only a STOP file stops this job")
    chosen, label_noise, epoch_seconds = TrainingOptions.of(given), given.label_noise, given.epoch_seconds
    if is_demo := chosen.task is None:
        label_noise = DEMO_LABEL_NOISE if label_noise is None else label_noise
        epoch_seconds = DEMO_EPOCH_SECONDS if epoch_seconds is None else epoch_seconds
    elif label_noise or epoch_seconds:
        raise EsmonError("--label-noise and --epoch-seconds are for the demonstration, not for --task")
    with needing_torch():
        from tqdm.auto import tqdm

        from esmon.train import devices

        task = chosen.load_task(rule, label_noise or 0)
    ranks = devices.join(devices.choose(chosen.device))

    def show(epoch: int, step: int, scores: Mapping[str, float]) -> None:
        with tqdm.external_write_mode():
            print(f"epoch {epoch}/{given.epochs}  step {step}  {figures(scores)}", flush=True)

    batch_size = DEMO_BATCH_SIZE if is_demo else task.batch_size
    result = chosen.recipe(batch_size, given.epochs, given.lr, given.weight_decay).run(
        task,
        given.logdir,
        rule if has_rule else None,
        ranks,
        test=True,
        epoch_seconds=epoch_seconds or 0,
        resume=given.resume,
        overwrite=given.overwrite,
        progress=False if given.quiet else None,
        on_evaluation=None if given.quiet or ranks.rank else show,
        **chosen.for_fit(),
    )
    if ranks.rank == 0:
        _report(result, given.logdir)


def _report(result: Result, logdir: Path) -> None:
    reason = f": {printable(result.reason)}" if result.reason else ""
    print(f"{'stopped' if result.stopped else 'finished'} at step {result.last_step}{reason}")
    if result.best_value is None:
        print(f"nothing restored: {result.metric} never had a finite value")
        return
    print(f"restored step {result.best_step}  {figures({**result.validation, **result.test})}")
    if result.checkpoint is None:
        raise EsmonError(f"the best weights could not be saved in {logdir}")
    print(f"best weights: {result.checkpoint}")
