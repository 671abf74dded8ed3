"""Which runs are listed, in what order, and which of them the user has picked."""

import math
from collections.abc import Callable, Sequence

from esmon.monitor.snapshot import RunSnapshot, State
from esmon.tui.overview.query import Settings, matches

URGENCY = {state: rank for rank, state in enumerate(State)}


def _by_best(run: RunSnapshot) -> tuple[bool, str, float]:
    """Values of different metrics are not mixed."""
    best, metric = run.best, run.verdict.metric
    if not best or not metric:
        return True, "", 0
    return False, metric.name, best.value if metric.mode == "min" else -best.value


def _by_patience(run: RunSnapshot) -> float:
    standing = run.verdict.standing
    return -standing.waited / standing.patience if standing else math.inf


# By the heading of the column. Runs arrive by name, and ties keep that order.
ORDERS: dict[str, Callable[[RunSnapshot], float | tuple[bool, str, float]]] = {
    "STATE": lambda run: URGENCY[run.state],
    "RUN": lambda run: 0,
    "BEST @ STEP": _by_best,
    "PATIENCE": _by_patience,
    "AGE": lambda run: -(run.run.modified or 0),
}


class Listing:
    def __init__(self) -> None:
        self.all: Sequence[RunSnapshot] = ()
        self.runs: list[RunSnapshot] = []  # those that pass the filter, in order
        self.cursor = 0
        self.order, self.reversed = "STATE", False
        self.query = ""
        self.settings: dict[str, Settings] = {}  # by run, as far as they have been read
        self.marks: set[str] = set()
        self._chosen: str | None = None

    @property
    def selected(self) -> RunSnapshot | None:
        return self.runs[self.cursor] if self.runs else None

    @property
    def marked(self) -> list[RunSnapshot]:
        return [run for run in self.all if run.run.name in self.marks] if self.marks else []

    @property
    def targets(self) -> list[RunSnapshot]:
        return self.marked or self.runs[self.cursor : self.cursor + 1]

    def show(self, runs: Sequence[RunSnapshot]) -> None:
        """The run that the user is looking at stays listed, though it may have left the filtered state."""
        is_listed = self.selected and self.selected.run.name == self._chosen
        self.all = runs
        self.arrange(kept=self._chosen if is_listed else None)

    def arrange(self, kept: str | None = None) -> None:
        """The cursor follows the run that the user chose. Until they have, it stays on the first line."""
        runs = self.all
        if self.query:
            runs = [run for run in runs if run.run.name == kept or self._passes(run)]
        self.runs = sorted(runs, key=ORDERS[self.order])[:: -1 if self.reversed else 1]
        cursor = next((at for at, run in enumerate(self.runs) if run.run.name == self._chosen), self.cursor)
        self.cursor = max(min(cursor, len(self.runs) - 1), 0) if self._chosen is not None else 0

    def move(self, rows: int) -> None:
        if self.runs:
            self.cursor = max(min(self.cursor + rows, len(self.runs) - 1), 0)
            self._chosen = self.runs[self.cursor].run.name

    def sort(self, order: str) -> None:
        """The same order again turns it round."""
        self.order, self.reversed = order, order == self.order and not self.reversed
        self.arrange()

    def sort_next(self) -> None:
        orders = list(ORDERS)
        self.sort(orders[(orders.index(self.order) + 1) % len(orders)])

    def filter(self, query: str) -> None:
        if query != self.query:
            self.query, self.cursor = query, 0
            self.arrange()

    def mark(self) -> None:
        if selected := self.selected:
            self.marks ^= {selected.run.name}
            self.move(1)

    def mark_all(self) -> None:
        listed = {run.run.name for run in self.runs}
        self.marks = set() if listed <= self.marks else listed

    def _passes(self, run: RunSnapshot) -> bool:
        return matches(self.query, run, self.settings.get(run.run.name, {}))
