"""What the table and the chart both say about a run, worked out once."""

from esmon.monitor.snapshot import RunSnapshot
from esmon.series import Series


def main_series(run: RunSnapshot) -> Series | None:
    """The judged metric or, without one, the training loss or whatever else there is."""
    verdict, series = run.verdict, run.run.series
    names = (
        verdict.metric.name if verdict.metric else None,
        verdict.training_loss,
        min(series, default=None),
    )
    return next((series[name] for name in names if name is not None and name in series), None)


def lower_is_better(run: RunSnapshot, name: str) -> bool:
    """As far as is known, of the series `name`. For display only."""
    verdict = run.verdict
    if verdict.metric and name == verdict.metric.name:
        return verdict.metric.mode == "min"
    return name in (verdict.training_loss, verdict.validation_loss)
