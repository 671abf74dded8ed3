"""What several screens say about a run, worked out once."""

from weakref import WeakKeyDictionary

from esmon.monitor.snapshot import RunSnapshot, State
from esmon.monitor.uptime import uptime
from esmon.series import Floats, Series
from esmon.settings import Mode
from esmon.vocabulary import role_of

_SECONDS: WeakKeyDictionary[Series, Floats | None] = WeakKeyDictionary()


def main_name(run: RunSnapshot) -> str | None:
    """The judged metric or, without one, the training loss or whatever else there is."""
    verdict, series = run.verdict, run.run.series
    names = (verdict.metric.name if verdict.metric else None, verdict.training_loss)
    known = [name for name in names if name is not None and name in series]
    return known[0] if known else min(series, default=None)


def main_series(run: RunSnapshot) -> Series | None:
    name = main_name(run)
    return None if name is None else run.run.series[name]


def mode_of(run: RunSnapshot, name: str) -> Mode | None:
    """As far as is known, of the series `name`. For display only."""
    metric = run.verdict.metric
    return metric.mode if metric and name == metric.name else role_of(name).mode


def is_due(run: RunSnapshot) -> bool:
    """Whether the rule would act on it now, were auto-stop on and the run not exempt."""
    return run.state is State.STOP_NOW


def seconds_of(run: RunSnapshot, series: Series) -> Floats | None:
    """How long the job had been running at each point, if the log shows that."""
    if series not in _SECONDS:
        clock = uptime(run.run, run.verdict)
        _SECONDS[series] = clock.of(series) if clock else None
    return _SECONDS[series]


def setting(value: str | float | bool) -> str:
    """A hyper-parameter, with every digit that tells it from another."""
    return f"{value:.7g}" if isinstance(value, float) else str(value)
