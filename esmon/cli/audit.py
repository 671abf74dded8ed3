"""`esmon audit`: verdicts on finished logs."""

import math
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from esmon.cli import options
from esmon.errors import EsmonError
from esmon.report.text import printable

SUMMARY = "Say where finished runs should have stopped, which step was best, and what stopping saves."
EXAMPLES = (
    "esmon audit runs",
    "esmon audit runs --html audit.html --cost-per-hour 32",
    "esmon audit runs --json --fail-on diverged",
)


def declare(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    add = parser.add_argument
    add("--json", action="store_true", help="Print JSON in place of a table.")
    add(
        "--html", metavar="FILE", type=Path, help="Also write a self-contained page with charts to this file."
    )
    add(
        "--cost-per-hour",
        metavar="COST",
        type=float,
        help="What an hour of one run costs, to turn the time saved into money.",
    )
    add(
        "--fail-on",
        metavar="CODE",
        action="append",
        default=[],
        help="Exit with status 1 if a run has this finding, such as diverged. Repeat it, or use commas.",
    )
    options.add_rule(parser)


def run(given: Namespace) -> int:
    from esmon.monitor import audit
    from esmon.report.progress import progress_line

    paths, html, cost_per_hour, codes = given.paths, given.html, given.cost_per_hour, _codes(given.fail_on)
    if cost_per_hour is not None and not 0 <= cost_per_hour < math.inf:
        raise EsmonError(f"--cost-per-hour must be zero or more, not {cost_per_hour}")
    if html:
        _check_page(html)
    with progress_line() as tell:
        found = audit.audit(paths, *options.rules(given, paths), sketch=bool(html), tell=tell)

    if html:
        from esmon.report.page import as_page

        try:
            html.write_text("\n".join(as_page(found, cost_per_hour)), "utf-8")
        except OSError as error:
            raise EsmonError(f"cannot write {html}: {error.strerror}") from None
    if given.json:
        from esmon.report.document import as_json

        print(as_json(found, cost_per_hour))
    else:
        import shutil

        from esmon.report.table import as_table

        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        print("\n".join(as_table(found, cost_per_hour, width)))

    failed = [
        (each.name, f.code) for each in found.accounts for f in each.verdict.findings if f.code in codes
    ]
    for name, code in failed:
        print(printable(f"esmon: {name}: {code}"), file=sys.stderr)
    return 1 if failed else 0


def _codes(given: list[str]) -> set[str]:
    """A misspelt code would let every run pass."""
    from esmon.judge.verdict import CODES

    codes = {code.strip().replace("-", "_") for text in given for code in text.split(",")}
    if unknown := sorted(codes.difference(CODES)):
        raise EsmonError(f"--fail-on: no finding {unknown[0]!r}; there are {', '.join(CODES)}")
    return codes


def _check_page(path: Path) -> None:
    """`--html runs/*.csv` would write the page over the first log."""
    if os.path.isfile(path) and os.path.getsize(path) and path.suffix.lower() not in (".html", ".htm"):
        raise EsmonError(f"--html would replace {path}, which is not an .html file")
