"""An audit as text."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from esmon.monitor.audit import Audit
from esmon.report import wording
from esmon.report.text import count, printable


def as_table(audit: Audit, cost_per_hour: float | None = None, width: int | None = None) -> Iterator[str]:
    """The table and the totals come last, where a terminal leaves them in view."""
    for account in audit.accounts:
        yield printable(account.name)
        for label, text in (*wording.facts(account, audit, cost_per_hour), *wording.findings(account)):
            yield from _wrapped(printable(text), f"  {label:16}", width)
        yield ""
    if audit.problems:
        yield count(len(audit.problems), "problem")
        yield from (printable(f"  {problem.path}: {problem.message}") for problem in audit.problems)
        yield ""
    yield from columns([wording.HEADINGS, *map(wording.row, audit.accounts)])
    yield ""
    for line in (*wording.totals(audit, cost_per_hour), *wording.caveats(audit)):
        yield from _wrapped(line, "", width)
    yield printable(f"To repeat: {wording.command(audit)}")


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    shown = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(padded).rstrip()


def _wrapped(text: str, lead: str, width: int | None) -> list[str]:
    if width is None or len(lead) + len(text) <= width:
        return [lead + text]
    return textwrap.wrap(text, max(width, 40), initial_indent=lead, subsequent_indent=" " * len(lead))
