"""`esmon export`: every point as CSV."""

import sys
from argparse import ArgumentParser, Namespace

from esmon.cli import options
from esmon.report.text import printable

SUMMARY = "Print every point as CSV: run, series, step, wall_time, value, current."
EXAMPLES = ("esmon export runs",)


def declare(parser: ArgumentParser) -> None:
    options.add_paths(parser)


def run(given: Namespace) -> None:
    from esmon.logs.library import Library
    from esmon.report.points import as_csv

    library = Library.read(given.paths)
    sys.stdout.writelines(as_csv(library.runs.values()))
    for problem in library.problems:
        print(printable(f"esmon: {problem.path}: {problem.message}"), file=sys.stderr)
