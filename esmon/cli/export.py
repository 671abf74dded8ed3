import sys

from esmon.cli.options import Paths
from esmon.report.text import printable


def export(paths: Paths, /) -> None:
    """Print every point as CSV: run, series, step, wall_time, value, current.

    Parameters
    ----------
    paths
        Log folders or files.
    """
    from esmon.monitor.audit import read
    from esmon.report.points import as_csv

    library = read(paths)
    sys.stdout.writelines(as_csv(library.runs.values()))
    for problem in library.problems:
        print(printable(f"esmon: {problem.path}: {problem.message}"), file=sys.stderr)
