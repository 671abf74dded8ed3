"""The fast way through a large stretch of a table that holds nothing but plain numbers."""

import numpy as np

from esmon.logs.tables.axes import Cells, Rows, is_label


def read_plain(data: bytes, names: list[str], separator: str) -> Rows | None:
    """None if any line needs a closer look."""
    if separator == " " or len(set(names)) < len(names) or any(map(is_label, names)):
        return None
    import polars  # a fifth of a second, which only large tables repay

    schema = {str(at): polars.Float64 for at in range(len(names))}
    try:
        frame = polars.read_csv(data, has_header=False, separator=separator, schema=schema)
    except polars.exceptions.PolarsError:
        return None
    if all(frame.null_count().row(0)):
        frame = frame.filter(polars.any_horizontal(polars.all().is_not_null()))
    every = np.arange(frame.height)
    numbers = {
        name: Cells(every[column.is_not_null().to_numpy()] if column.has_nulls() else every, values)
        for name, column in zip(names, frame.iter_columns(), strict=True)
        if len(values := column.drop_nulls().to_numpy())
    }
    return Rows(frame.height, numbers)
