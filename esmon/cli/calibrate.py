"""`esmon calibrate`: which patience and delta suit the user's own runs."""

from esmon.cli.options import NO_OPTIONS, Flag, Paths, RuleOptions
from esmon.errors import EsmonError
from esmon.settings import Delta


def calibrate(
    paths: Paths, /, *, max_regret: str = "0.5%", json: Flag = False, rule: RuleOptions = NO_OPTIONS
) -> None:
    """Back-test patience and delta on old logs, and recommend a setting.

    Parameters
    ----------
    paths
        Log folders or files of runs that went to their end.
    max_regret
        How much of its best score the average run may lose by being stopped: 0.5%, or 0.005.
    json
        Print JSON in place of the chart and the table.
    """
    from esmon.monitor import calibration
    from esmon.report.calibration import as_json, as_text
    from esmon.report.progress import progress_line

    limit = _share(max_regret)
    with progress_line() as tell:
        found = calibration.calibrate(paths, *rule.with_settings(paths), limit, tell)
    print(as_json(found) if json else "\n".join(as_text(found)))


def _share(text: str) -> float:
    try:
        if (share := Delta.parse(text).amount) < 1:
            return share
    except EsmonError:
        pass
    raise EsmonError(f"--max-regret must be from 0 to under 100%, like 0.5% or 0.005, not {text!r}")
