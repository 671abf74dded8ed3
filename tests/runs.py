"""Runs for tests: made in memory, or read from files."""

from pathlib import Path

from esmon.logs.library import Library
from esmon.series import Run, Series


def run_of(**curves):
    """Each curve at steps 0, 1, 2..."""
    series = {name: Series.of(name, range(len(values)), values) for name, values in curves.items()}
    return Run("run", Path("run"), series, sum(map(len, curves.values())))


def read(*paths):
    library = Library(paths, once=True)
    library.refresh()
    return library


def only_run(*paths):
    [run] = read(*paths).runs.values()
    return run


def current(run, name):
    """The (step, value) pairs that count, with float32's noise rounded away."""
    series = run.series[name].current
    return list(
        zip(series.steps.tolist(), (round(value, 6) for value in series.values.tolist()), strict=True)
    )
