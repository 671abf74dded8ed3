"""What the three callbacks share: their arguments, and one keeper for each spell of training."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

from esmon.errors import EsmonError
from esmon.keeper import Best, Keeper, Weights
from esmon.settings import Mode, Rule
from esmon.vocabulary import role_of


class Cuts(Protocol):
    def __call__(self, scale: float) -> None: ...

    def remove(self) -> None: ...


class Keeping:
    """Logs evaluations, keeps the best weights, honours stops and rate cuts, and restores the best.

    Parameters
    ----------
    logdir
        The run's folder. Default: the framework's.
    metric, mode
        What picks the best weights, and whether "min" or "max" is best. Default: what the framework has been
        told to watch, else a validation score, else the validation loss.
    rule
        Stop, or cut the rate, by this rule too. Without one, only requests from outside act.

    Attributes
    ----------
    best, checkpoint
        After training: what was restored, and the file that holds it.
    """

    _by_folder: ClassVar[dict[Path, Keeping]] = {}

    def __init__(
        self,
        logdir: str | os.PathLike[str] | None = None,
        *,
        metric: str | None = None,
        mode: Mode | None = None,
        rule: Rule | None = None,
    ) -> None:
        super().__init__()
        self.logdir, self.rule = logdir, rule
        self.metric = metric or (rule.metric if rule else None)
        self.mode = mode or (rule.mode if rule else None)
        self.best: Best | None = None
        self.checkpoint: Path | None = None
        self._keeper: Keeper | None = None
        self._cuts: Cuts | None = None

    def _open(
        self, logdir: str | os.PathLike[str], weights: Weights, cuts: Cuts, step: int | None, **options: Any
    ) -> Keeper:
        """`step` is the last that the framework's checkpoint had done, or None on a fresh start."""
        for earlier in (self, self._by_folder.get(local_folder(logdir).absolute())):
            if earlier:  # training that raised, in a notebook or a loop that tries again
                earlier._close(EsmonError("training started again"))
        options = {"metric": self.metric, "mode": self.mode, "rule": self.rule, **options}
        keeper = Keeper(logdir, weights, resume=step is not None, step=step, on_cut=cuts, **options)
        self._keeper, self._cuts, self._by_folder[keeper.logdir] = keeper, cuts, self
        self.best = self.checkpoint = None
        return keeper

    def _placed_behind(self, callbacks: Sequence[Any], sets_weights: Callable[[Any], bool]) -> list[Any]:
        """`callbacks`, with this one moved behind any that would overwrite the weights that it restores."""
        if self not in callbacks:  # another calls it
            return list(callbacks)
        last = max(at for at, each in enumerate(callbacks) if each is self or sets_weights(each))
        return [*(each for each in callbacks[: last + 1] if each is not self), self, *callbacks[last + 1 :]]

    def _leave_if_interrupted(self) -> None:
        """For a framework with no answer of its own to SIGTERM. Call it where no save is under way."""
        if (keeper := self._keeper) and keeper.interruption:
            try:
                keeper.leave_if_interrupted()
            finally:
                self._close()

    def _finish(self) -> None:
        if keeper := self._keeper:
            self.best, self.checkpoint = keeper.restore(), keeper.checkpoint
            self._close()

    def _close(self, error: BaseException | None = None) -> None:
        keeper, cuts, self._keeper, self._cuts = self._keeper, self._cuts, None, None
        if keeper and cuts:
            self._by_folder.pop(keeper.logdir, None)
            cuts.remove()
            keeper.close(error)


def local_folder(logdir: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(logdir):
        raise EsmonError(f"{logdir} is not on a file system: give EsmonCallback a logdir that is")
    return Path(logdir)


def stated_mode(metric: str, stated: Mode, default: Mode) -> Mode:
    """A framework's direction for a metric, unless it is a mere default that the name contradicts."""
    return stated if stated != default else role_of(metric).mode or stated


def refuse_sharded(is_sharded: bool) -> None:
    if is_sharded:
        raise EsmonError(
            "EsmonCallback needs the whole model on each rank: for FSDP or DeepSpeed, use esmon.Job"
        )
