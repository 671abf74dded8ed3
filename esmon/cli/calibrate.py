"""`esmon calibrate`: which patience and delta suit the user's own runs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from esmon.cli import options
from esmon.errors import EsmonError
from esmon.settings import Delta

SUMMARY = "Back-test patience and delta on old logs, and recommend a setting."
EXAMPLES = ("esmon calibrate runs --max-regret 1%",)


def declare(parser: ArgumentParser) -> None:
    options.add_paths(parser, "Log folders or files of runs that went to their end.")
    parser.add_argument(
        "--max-regret",
        metavar="SHARE",
        type=_share,
        default="0.5%",
        help="How much of its best score the average run may lose by being stopped. Default: %(default)s.",
    )
    parser.add_argument("--json", action="store_true", help="Print JSON in place of the chart and the table.")
    options.add_rule(parser)


def run(given: Namespace) -> None:
    from esmon.monitor import calibration
    from esmon.report.calibration import as_json, as_text
    from esmon.report.progress import progress_line

    with progress_line() as tell:
        found = calibration.calibrate(given.paths, *options.rules(given, given.paths), given.max_regret, tell)
    print(as_json(found) if given.json else "\n".join(as_text(found)))


def _share(text: str) -> float:
    with suppress(EsmonError):
        if (share := Delta.parse(text).amount) < 1:
            return share
    raise ArgumentTypeError(f"must be from 0 to under 100%, like 0.5% or 0.005, not {text!r}")
