"""`esmon train`: the bundled harness on the built-in task."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from esmon.cli.options import NO_OPTIONS, Flag, RuleOptions
from esmon.errors import EsmonError
from esmon.report.text import printable

if TYPE_CHECKING:
    from esmon.train import Result


def train(
    logdir: Path,
    /,
    *,
    epochs: int = 300,
    lr: float = 0.02,
    seed: int = 0,
    batch_size: int = 270,
    width: int = 128,
    label_noise: float = 0.3,
    epoch_seconds: float = 0.25,
    resume: Flag = False,
    overwrite: Flag = False,
    quiet: Flag = False,
    rule: RuleOptions = NO_OPTIONS,
) -> None:
    """Train a small network on handwritten digits: a real job to watch and stop.

    It stops when a STOP file appears in LOGDIR, or by itself if --patience is given. Then it restores
    its best weights and scores the test set.

    Parameters
    ----------
    logdir
        The folder for the log and the checkpoints.
    epochs
        The most passes over the training set.
    lr
        The learning rate of SGD with momentum 0.9.
    seed
        Seeds the first weights and the order of the batches.
    batch_size
        Images in a batch, of 1,077.
    width
        Units in each of the two hidden layers.
    label_noise
        The share of training labels drawn at random, which gives the model something to overfit.
    epoch_seconds
        Make each epoch last at least this long, so that there is time to watch. 0 is full speed.
    resume
        Carry on with the run in LOGDIR, if there is one.
    overwrite
        Replace the run in LOGDIR, and its checkpoints.
    quiet
        Print only the result.
    """
    settings = rule.rule()
    if rule.patience is None and replace(rule, metric=None, mode=None) != NO_OPTIONS:
        raise EsmonError("the rule's options need --patience: without it, only a STOP file stops this job")
    _check_range("--lr", lr, 0, 1e30)
    _check_range("--seed", seed, 0, 2**63 - 1)
    _check_range("--batch-size", batch_size, 1, 2**31)
    _check_range("--width", width, 1, 8192)
    _check_range("--label-noise", label_noise, 0, 1)
    _check_range("--epoch-seconds", epoch_seconds, 0, 86400)
    try:
        import torch

        from esmon.train import digits, fit
    except ModuleNotFoundError as error:
        raise EsmonError(
            f"training needs torch and scikit-learn ({error}): run pip install '.[train]' in a clone of esmon"
        ) from None

    def show(epoch: int, step: int, scores: Mapping[str, float]) -> None:
        print(f"epoch {epoch}/{epochs}  step {step}  {_figures(scores)}", flush=True)

    torch.set_num_threads(1)  # more are slower on a model this small, and crowd out the jobs beside it
    torch.manual_seed(seed)
    model = digits.network(width)
    train_loader, val_loader, test_loader = digits.splits(batch_size, label_noise, epoch_seconds)
    result = fit(
        model,
        torch.optim.SGD(model.parameters(), lr=lr, momentum=0.9),
        train_loader,
        val_loader,
        loss_fn=torch.nn.functional.cross_entropy,
        logdir=logdir,
        epochs=epochs,
        metrics={"accuracy": digits.accuracy},
        judged_by=settings.metric,
        mode=settings.mode,
        test_loader=test_loader,
        rule=None if rule.patience is None else settings,
        resume=resume,
        overwrite=overwrite,
        on_evaluation=None if quiet else show,
    )
    _report(result, logdir)


def _check_range(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise EsmonError(f"{option} must be from {low:g} to {high:g}, not {value}")


def _report(result: "Result", logdir: Path) -> None:
    reason = f": {printable(result.reason)}" if result.reason else ""
    print(f"{'stopped' if result.stopped else 'finished'} at step {result.last_step}{reason}")
    if result.best_value is None:
        print(f"nothing restored: {result.metric} never had a finite value")
        return
    print(f"restored step {result.best_step}  {_figures({result.metric: result.best_value, **result.test})}")
    if result.checkpoint is None:
        raise EsmonError(f"the best weights could not be saved in {logdir}")
    print(f"best weights: {result.checkpoint}")


def _figures(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in scores.items())
