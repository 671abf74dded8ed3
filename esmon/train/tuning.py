"""The search: the learning rate, then weight decay, then the batch size, each with the others held."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from esmon.errors import EsmonError
from esmon.train.recipe import Recipe
from esmon.train.trials import Trial

type Run = Callable[[str, Recipe], Trial]
FIRST_RATE, RATES = -2, range(-8, 3)  # powers of ten
FIRST_DECAYS, DECAYS = range(-5, 0), range(-8, 2)
RATE_TRIAL_SHARE, RATE_TRIAL_EPOCHS = 0.2, 5  # a rate shows itself early: its share of the epochs, at least
BATCH_FACTORS = (0.25, 0.5, 2, 4)
NEARLY = 0.02  # of the error that is left


@dataclass(frozen=True)
class Stage:
    title: str
    trials: list[Trial]
    winner: Trial
    target: float | None = None  # the cost that the trials raced to


def search(start: Recipe, examples: int | None, run: Run) -> list[Stage]:
    """`start` has what is not searched, and the first batch size. `examples`: each rank's, if known."""
    rate = _rate(replace(start, weight_decay=0), run)
    decay = _decay(replace(rate.winner.recipe, epochs=start.epochs), run)
    return [rate, decay, _batch_size(decay.winner, examples, run)]


def _rate(recipe: Recipe, run: Run) -> Stage:
    epochs = min(recipe.epochs, max(RATE_TRIAL_EPOCHS, round(recipe.epochs * RATE_TRIAL_SHARE)))
    tried: dict[int, Trial] = {}

    def loss_at(power: int) -> float:
        lr = _short(10.0**power)
        tried[power] = run(f"1-lr{lr:g}", replace(recipe, lr=lr, epochs=epochs))
        return tried[power].training_loss

    best = FIRST_RATE
    while math.isinf(loss_at(best)):
        if (best := best - 1) not in RATES:
            raise EsmonError(
                f"training diverges at every rate down to 1e{RATES[0]}: check the data and the loss"
            )
    best = _descend(loss_at, best, RATES)
    return Stage("learning rate, by training loss", [tried[power] for power in sorted(tried)], tried[best])


def _decay(recipe: Recipe, run: Run) -> Stage:
    tried: dict[float, Trial] = {}

    def cost_at(power: float) -> float:
        decay = _short(10.0**power)
        tried[power] = run(f"2-wd{decay:g}", replace(recipe, weight_decay=decay))
        return tried[power].cost

    # Small decays hardly differ from none, so a walk from one of them would follow noise.
    best = min((-math.inf, *FIRST_DECAYS), key=cost_at)
    if math.isinf(tried[best].cost):
        raise EsmonError(f"no trial gave a finite {tried[best].metric}: check the validation data")
    if math.isfinite(best):
        best = _descend(cost_at, int(best), DECAYS)
        for stride in (0.5, 0.25):
            best = min((best, best - stride, best + stride), key=cost_at)
    return Stage("weight decay, by validation", [tried[power] for power in sorted(tried)], tried[best])


def _batch_size(holder: Trial, examples: int | None, run: Run) -> Stage:
    """The fastest to come nearly as far as the best of them, so speed never buys a clearly worse model."""
    recipe, trials = holder.recipe, [holder]
    for size in sorted({max(1, round(recipe.batch_size * factor)) for factor in BATCH_FACTORS}):
        if size != recipe.batch_size and size <= (examples or size):
            # Adam's steps are already divided by the gradient's spread.
            lr = recipe.lr * (size / recipe.batch_size) ** (0.5 if recipe.optimizer == "adamw" else 1)
            trials.append(run(f"3-batch{size}", replace(recipe, batch_size=size, lr=_short(lr))))
    leader = min(trials, key=lambda trial: trial.cost)
    target = leader.cost + NEARLY * _error_left(leader)
    winner = min(trials, key=lambda trial: (trial.seconds_to(target), trial.cost))
    trials.sort(key=lambda trial: trial.recipe.batch_size)
    return Stage("batch size, by validation against wall time", trials, winner, target)


def _descend(cost_at: Callable[[int], float], best: int, within: range) -> int:
    """Go up for as long as that lowers the cost; then down."""
    for direction in (1, -1):
        while best + direction in within and cost_at(best + direction) < cost_at(best):
            best += direction
    return best


def _error_left(trial: Trial) -> float:
    """An accuracy of 0.98 has 0.02 left, and one of 98 has 2."""
    ceiling = next((top for top in (1, 100) if trial.mode == "max" and 0 <= trial.best <= top), None)
    return abs(trial.best) if ceiling is None else min(trial.best, ceiling - trial.best)


def _short(value: float) -> float:
    """As it is printed, so that the command to train with is exact."""
    return float(f"{value:.3g}")
