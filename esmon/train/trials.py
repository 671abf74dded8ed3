"""The runs of a search. Each outcome is read from the run's own log, so a search needs no other state."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from esmon.control.files import Folder
from esmon.control.mailbox import PRIVATE, Mailbox
from esmon.errors import EsmonError
from esmon.keeper import Ranks, on_first, writing_to
from esmon.logs.library import Library
from esmon.series import Floats, Series
from esmon.settings import Mode
from esmon.train.harness import HYPERPARAMETERS, described
from esmon.train.recipe import Recipe

PLAN = "tune.plan"
FINAL = "final"


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    recipe: Recipe
    metric: str
    mode: Mode
    training_loss: float  # the lowest; infinite if the run diverged
    costs: Floats  # the metric at each evaluation, turned so that lower is better; infinite where not finite
    pace: float  # seconds from one evaluation to the next: the median, which no pause or requeue moves
    test: Mapping[str, float | None]

    @property
    def cost(self) -> float:
        return float(self.costs.min(initial=math.inf))

    @property
    def best(self) -> float:
        return self.cost if self.mode == "min" else -self.cost

    def seconds_to(self, cost: float) -> float:
        """How long it trained before it was that good."""
        reached = np.flatnonzero(self.costs <= cost)
        return self.pace * (int(reached[0]) + 1) if len(reached) else math.inf


class Trials:
    """`train` runs a recipe in a folder, or resumes it there; its last argument says whether to test."""

    def __init__(
        self,
        logdir: Path,
        plan: Mapping[str, str],
        train: Callable[[Recipe, Path, bool], object],
        ranks: Ranks,
        on_trial: Callable[[Trial], object],
    ) -> None:
        self._logdir, self._train, self._ranks, self._on_trial = logdir, train, ranks, on_trial
        self._done: dict[tuple[Recipe, bool], Trial] = {}
        on_first(ranks, partial(self._claim, {"format": 1, **plan}))

    def run(self, name: str, recipe: Recipe) -> Trial:
        """A recipe that has been tried is not trained again, unless as the final model."""
        key, folder = (recipe, name == FINAL), self._logdir / name
        if key not in self._done:
            if not on_first(self._ranks, lambda: _has_ended(folder, recipe)):
                self._train(recipe, folder, name == FINAL)
            self._done[key] = on_first(self._ranks, lambda: _outcome(folder, recipe))
            self._on_trial(self._done[key])
        return self._done[key]

    def _claim(self, plan: Mapping[str, object]) -> None:
        """Trials made with other options must not be taken for this search's."""
        folder = Folder(self._logdir)
        with writing_to(self._logdir):
            self._logdir.mkdir(parents=True, exist_ok=True)
            folder.remove_drafts(PLAN)
            if (earlier := folder.read(PLAN)) is None:
                if any(self._logdir.glob(f"*/{PRIVATE}")) or (self._logdir / PRIVATE).exists():
                    raise EsmonError(f"{self._logdir} already holds runs: choose another folder")
                folder.replace(PLAN, described(plan))
            elif earlier != described(plan):
                raise EsmonError(
                    f"{self._logdir} holds a search with other options (see {PLAN} there): "
                    "repeat them to resume it, or choose another folder"
                )


def _has_ended(folder: Path, recipe: Recipe) -> bool:
    with writing_to(folder):
        if Folder(folder).read(HYPERPARAMETERS) not in (None, described(asdict(recipe))):
            raise EsmonError(f"{folder} follows from trials that have since changed: remove that folder too")
    receipt = Mailbox(folder).read().receipt
    return receipt is not None and receipt.state in ("stopped", "finished")


def _outcome(folder: Path, recipe: Recipe) -> Trial:
    mail, library = Mailbox(folder).read(), Library([folder], once=True)
    library.refresh()
    if not (mail.card and mail.card.metric and mail.card.mode and mail.receipt):
        raise EsmonError(f"{folder} has no card or no receipt: remove that folder, and run this again")
    series = next((run.series for run in library.runs.values()), {})
    losses, judged = (
        series[name].current if name in series else Series.of(name, [], [])
        for name in ("train/loss", mail.card.metric)
    )
    costs = judged.values if mail.card.mode == "min" else -judged.values
    is_sound = len(losses) and np.isfinite(losses.values[-1])
    return Trial(
        folder.name,
        recipe,
        mail.card.metric,
        mail.card.mode,
        training_loss=float(np.nanmin(losses.values)) if is_sound else math.inf,
        costs=np.where(np.isfinite(costs), costs, np.inf),
        pace=float(np.median(np.diff(judged.times))) if len(judged) > 1 else math.inf,
        test=mail.receipt.test,
    )
