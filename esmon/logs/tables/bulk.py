"""The fast way through a large stretch of a table whose rows are all regular."""

from esmon.logs.tables.cells import DecimalMark
from esmon.logs.tables.rows import Cells, Rows
from esmon.series import Ints


def read_plain(
    data: bytes, names: list[str], textual: set[str], separator: str, mark: DecimalMark | None
) -> tuple[Rows, dict[str, list[str]], int] | None:
    """The plain numbers, the `textual` cells, and the line count. None if any needs a closer look."""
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
    lines = frame.height
    if all(frame.null_count().row(0)):
        frame = frame.filter(polars.any_horizontal(polars.all().is_not_null()))
    numbers, texts = {}, {}
    filled: dict[bytes, Ints] = {}  # columns that are logged together share their rows
    for name, column in zip(names, frame.iter_columns(), strict=True):
        if name in textual:
            texts[name] = column.fill_null("").to_list()
        elif column.null_count() < len(column):
            flags = column.is_not_null().to_numpy()
            if (key := flags.tobytes()) not in filled:
                filled[key] = flags.nonzero()[0]
            numbers[name] = Cells(filled[key], column.drop_nulls().to_numpy())
    return Rows(frame.height, numbers, {}), texts, lines
