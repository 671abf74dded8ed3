"""Every point as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator

import numpy as np

from esmon.report.text import printable
from esmon.series import Run

_CHUNK = 1 << 16


def as_csv(runs: Iterable[Run]) -> Iterator[str]:
    yield "run,series,step,wall_time,value,current\n"
    for run in runs:
        for name, series in run.series.items():
            lead = _cells(run.name, name)
            current = np.ones(len(series), int) if series.superseded is None else 1 - series.superseded
            for at in range(0, len(series), _CHUNK):
                columns = (
                    c[at : at + _CHUNK].tolist() for c in (series.steps, series.times, series.values, current)
                )
                yield "".join(
                    f"{lead},{step},{time if time == time else ''},{value},{counts}\n"
                    for step, time, value, counts in zip(*columns, strict=True)
                )


def _cells(*texts: str) -> str:
    """Quoted as CSV needs, and with a mark before whatever a spreadsheet would run as a formula."""
    line = io.StringIO()
    shown = (printable(text) for text in texts)
    csv.writer(line, lineterminator="").writerow(
        "'" * text.lstrip().startswith(tuple("=+-@")) + text for text in shown
    )
    return line.getvalue()
