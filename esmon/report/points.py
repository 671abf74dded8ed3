"""Every point as CSV."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars

from esmon.report.text import printable
from esmon.series import Run, Series

_ROWS_AT_ONCE = 1 << 16
type Piece = tuple[str, Series, slice]  # a run's name, and some of one of its series


def as_csv(runs: Iterable[Run]) -> Iterator[str]:
    yield "run,series,step,wall_time,value,current\n"
    pieces: list[Piece] = []
    rows = 0
    for run in runs:
        for series in run.series.values():
            for start in range(0, len(series), _ROWS_AT_ONCE):
                end = min(start + _ROWS_AT_ONCE, len(series))
                pieces.append((run.name, series, slice(start, end)))
                if (rows := rows + end - start) >= _ROWS_AT_ONCE:
                    yield _lines(pieces)
                    pieces, rows = [], 0
    if pieces:
        yield _lines(pieces)


def _lines(pieces: list[Piece]) -> str:
    owners = np.repeat(np.arange(len(pieces)), [part.stop - part.start for _, _, part in pieces])
    superseded = [
        np.zeros(part.stop - part.start, bool) if series.superseded is None else series.superseded[part]
        for _, series, part in pieces
    ]
    columns = {
        "run": polars.Series([_cell(run) for run, _, _ in pieces]).gather(owners),
        "series": polars.Series([_cell(series.name) for _, series, _ in pieces]).gather(owners),
        "step": np.concatenate([series.steps[part] for _, series, part in pieces]),
        "time": polars.Series(np.concatenate([s.times[part] for _, s, part in pieces]), nan_to_null=True),
        "value": np.concatenate([series.values[part] for _, series, part in pieces], dtype=np.float64),
        "current": (~np.concatenate(superseded)).view(np.uint8),
    }
    return polars.DataFrame(columns).write_csv(include_header=False)


def _cell(text: str) -> str:
    """With a mark before whatever a spreadsheet would run as a formula."""
    return "'" * text.lstrip().startswith(tuple("=+-@")) + printable(text)
