"""Full patience again, after a stop that was honoured or taken back."""

from esmon.control.mailbox import Mail, Stage
from esmon.series import Run


class Respite:
    """Remembers how far the log had come when a stop was last under way.

    The request's own step will not do: a job goes on evaluating until it looks, and may never tell its step.
    """

    def __init__(self) -> None:
        self._run: Run | None = None
        self._mark: Run | None = None
        self._stage: Stage | None = None
        self._follows = False  # the mark keeps up with the log, since a stop is under way
        self._has_lived = False

    def see(self, run: Run, mail: Mail, alive: bool, follows_stop: bool) -> None:
        """`follows_stop`: the journal tells of one. If it was before our time, our first look counts."""
        old, self._run = self._run or run, run
        if mail.stage != self._stage:
            self._stage, self._follows = mail.stage, mail.stage is not None
        self._has_lived |= alive
        if run.progress < old.progress:  # another run has taken the folder
            self._follows, self._mark, self._has_lived = False, None, True
        elif len(run.restarts) > len(old.restarts):
            self._follows = False
        elif self._follows or (follows_stop and not self._has_lived):
            self._mark = run

    def last_step(self, metric: str) -> int | None:
        """Of the evaluations from before the respite that still stand."""
        run, mark = self._run, self._mark
        if not (run and mark and metric in run.series and metric in mark.series):
            return None
        series, count = run.series[metric], len(mark.series[metric])
        steps = series.steps[:count]
        if series.superseded is not None:
            steps = steps[~series.superseded[:count]]
        return int(steps[-1]) if len(steps) else None
