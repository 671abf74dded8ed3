"""An audit as text."""

from collections.abc import Iterator

from rich.cells import cell_len

from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.report.text import count, number, printable

_HEADINGS = ("RUN", "METRIC", "EVALS", "BEST", "AT STEP", "STOP AT", "FINDINGS")


def as_table(snapshot: Snapshot) -> Iterator[str]:
    rows = [_HEADINGS, *(tuple(map(printable, _row(run))) for run in snapshot.runs)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
    for run in snapshot.runs:
        if notes := list(_notes(run)):
            yield ""
            yield printable(run.run.name)
            yield from (f"  {printable(note)}" for note in notes)
    if snapshot.problems:
        yield ""
        yield count(len(snapshot.problems), "problem")
        yield from (printable(f"  {problem.path}: {problem.message}") for problem in snapshot.problems)


def _row(run: RunSnapshot) -> tuple[str, ...]:
    verdict = run.verdict
    metric, best = verdict.metric, verdict.best
    return (
        run.run.name,
        f"{metric.name} ({metric.mode})" if metric else "-",
        str(verdict.evaluations),
        number(best.value) if best else "-",
        str(best.step) if best else "-",
        str(verdict.stop.step) if verdict.stop else "-",
        ", ".join(finding.code for finding in verdict.findings),
    )


def _notes(run: RunSnapshot) -> Iterator[str]:
    verdict = run.verdict
    if verdict.refusal:
        yield f"not judged: {verdict.refusal}"
    if verdict.stop:
        yield f"stop at step {verdict.stop.step}: {verdict.stop.reason}"
    if run.mail.receipt:
        yield f"{run.state}: {run.why}"
    for finding in verdict.findings:
        yield f"{finding.code}: {finding.message}"
