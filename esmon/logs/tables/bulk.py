"""The fast way through a large stretch of a table whose rows are all regular."""

import numpy as np

from esmon.logs.tables.axes import Cells, Rows
from esmon.logs.tables.cells import DecimalMark


def read_plain(
    data: bytes, names: list[str], textual: set[str], separator: str, mark: DecimalMark | None
) -> tuple[Rows, dict[str, list[str]]] | None:
    """The plain numbers, and the cells of the `textual` columns. None if any line needs a closer look."""
    if len(set(names)) < len(names) or textual == set(names) or b"\0" in data:
        return None
    # To polars a comment is a cell, a quote may span lines, and a point never groups thousands.
    if (textual and (b"#" in data or b'"' in data)) or (mark == "," and (b"." in data or separator == ",")):
        return None
    import polars  # a fifth of a second, which only large tables repay

    schema = {str(at): polars.String if name in textual else polars.Float64 for at, name in enumerate(names)}
    try:
        frame = polars.read_csv(
            data, has_header=False, separator=separator, schema=schema, decimal_comma=mark == ","
        )
    except polars.exceptions.PolarsError:
        return None
    if all(frame.null_count().row(0)):
        frame = frame.filter(polars.any_horizontal(polars.all().is_not_null()))
    every = np.arange(frame.height)
    columns = dict(zip(names, frame.iter_columns(), strict=True))
    numbers = {
        name: Cells(every[column.is_not_null().to_numpy()] if column.has_nulls() else every, values)
        for name, column in columns.items()
        if name not in textual and len(values := column.drop_nulls().to_numpy())
    }
    texts = {name: column.fill_null("").to_list() for name, column in columns.items() if name in textual}
    return Rows(frame.height, numbers), texts
