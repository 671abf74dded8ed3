"""CSV and other delimited text, a stretch of whole lines at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress

import numpy as np

from esmon.logs.tables import cells
from esmon.logs.tables.bulk import read_plain
from esmon.logs.tables.header import names_in, split
from esmon.logs.tables.headings import STEPS, TIMES, is_label, key_of
from esmon.logs.tables.rows import Cells, Rows
from esmon.logs.tables.tail import is_whole_cell

BULK_BYTES = 1 << 20  # from here on, importing polars pays
_RECENT_ROWS = 50
_SAMPLE_BYTES = 1 << 16
type Complain = Callable[[int, str], None]


class Delimited:
    def __init__(self, header: str, separator: str, line: int, complain: Complain) -> None:
        self.line = line  # the number of the next
        self._separator, self._complain = separator, complain
        self._names = names_in(split(header, separator))
        self._mark: cells.DecimalMark | None = None
        self._header = header
        self._numeric: set[str] = set()
        self._textual: set[str] = set()  # the columns with cells that are not plain numbers
        self._recent: list[list[str]] = []

    def parse(self, data: bytes) -> Iterator[Rows]:
        if len(data) >= BULK_BYTES and self._separator != " ":
            if not self._recent:  # the first rows show the decimal mark, and which columns hold text
                sample = data[: data.find(b"\n", _SAMPLE_BYTES) + 1]
                yield from self._with_care(sample)
                data = data[len(sample) :]
            if rows := self._in_bulk(data):
                yield rows
                return
        yield from self._with_care(data)

    def _in_bulk(self, data: bytes) -> Rows | None:
        """None if any line needs a closer look."""
        textual = {name for name in self._names if name in self._textual or is_label(name)}
        if not (read := read_plain(data, self._names, textual, self._separator, self._mark)):
            return None
        rows, columns, lines = read
        for name, texts in columns.items():
            if self._take(rows, name, texts) and (name in self._numeric or self._mark is None):
                return None
        self._numeric.update(rows.numbers)
        self.line += lines
        last_lines = data[-_SAMPLE_BYTES:].decode(errors="replace").splitlines()[1:]
        self._recent = [split(line, self._separator) for line in last_lines[-_RECENT_ROWS:]]
        return rows

    def _with_care(self, data: bytes) -> Iterator[Rows]:
        table: list[list[str]] = []
        lines: list[int] = []
        filler = f' \t"{self._separator}'
        ruling = filler + "-:="
        first_line, self.line = self.line, self.line + data.count(b"\n")
        for at, line in enumerate(data.decode(errors="replace").split("\n"), first_line):
            if not line.strip(ruling) or line == self._header:
                continue
            row = split(line, self._separator)
            if not line.lstrip(filler)[:1].isdigit():
                if self._is_header(row):
                    yield from self._rows(table, lines)
                    table, lines, self._names, self._header = [], [], names_in(row), line
                    continue
                if line.startswith("#") and not line.casefold().startswith(("#n/a", "#na#")):
                    continue
            if "\0\0" in line:
                self._complain(at, "holds zero bytes, and is left out")
            elif (spare := len(row) - len(self._names)) > 0 and any(map(str.strip, row[-spare:])):
                self._complain(at, f"has {len(row)} cells under {len(self._names)} headings, and is left out")
            else:
                table.append(row + [""] * -spare if spare < 0 else row)
                lines.append(at)
        yield from self._rows(table, lines)

    def is_whole(self, line: str) -> bool:
        """Whether a last line with no line end was written to its end, going by the rows above it."""
        row = split(line, self._separator)
        if not any(map(cells.is_number, row)):
            return True
        if len(row) < len(self._names) or line.count('"') % 2:
            return False
        at = len(self._names) - 1
        last = row[at].strip()
        above = [
            cell for other in self._recent if len(other) > at and cells.is_number(cell := other[at].strip())
        ]
        return is_whole_cell(last, above, self._mark)

    def _is_header(self, row: list[str]) -> bool:
        """Appending to a file often writes its header again, at times with other columns."""
        if len(row) < min(2, len(self._names)) or any(map(cells.is_number, row)):
            return False
        return not {key_of(name) for name in self._names if name}.isdisjoint(map(key_of, names_in(row)))

    def _rows(self, table: list[list[str]], lines: list[int]) -> Iterator[Rows]:
        if not table:
            return
        self._recent = (self._recent + table[-_RECENT_ROWS:])[-_RECENT_ROWS:]
        self._mark = self._mark or cells.decimal_mark(chain.from_iterable(table[:1000]))
        columns = list(zip(*table, strict=False))
        rows = Rows(len(table), {}, {})
        faults: dict[str, list[int]] = {}
        for name, texts in zip(self._unique_names(), columns, strict=False):
            faults[name] = self._take(rows, name, texts)

        # A row whose step is a word ("mean", "best") sums up the others, and is no evaluation.
        summaries = {
            row for name in faults if key_of(name) in STEPS and name in self._numeric for row in faults[name]
        }
        for row in sorted(summaries):
            self._complain(lines[row], "has no number for a step, and is left out")
        for name, texts in zip(self._unique_names(), columns, strict=False):
            for row in faults.get(name, ())[:3]:
                text = texts[row].strip()
                if self._mark is None and cells.is_number(text):
                    self._complain(
                        lines[row], f"{name} is {text}: is the comma a decimal mark? Save it with points"
                    )
                elif name in self._numeric and row not in summaries:
                    self._complain(lines[row], f"{name} is {text[:40]!r}, which is not a number")
        if summaries:
            kept = [row for row in range(len(table)) if row not in summaries]
            yield from self._rows([table[row] for row in kept], [lines[row] for row in kept])
        else:
            yield rows

    def _take(self, rows: Rows, name: str, texts: Sequence[str]) -> list[int]:
        """Add a column to the rows, and return those whose cell should have been a number."""
        found, faults = self._column(name, texts)
        if len(found.rows):
            rows.numbers[name] = found
            self._numeric.add(name)
        if is_label(name):
            rows.labels[name] = [text.strip() for text in texts]
            return []
        return faults

    def _unique_names(self) -> Iterator[str]:
        seen: dict[str, int] = {}
        for name in self._names:
            seen[name] = seen.get(name, 0) + 1
            yield name if seen[name] == 1 else f"{name or 'column'} ({seen[name]})"

    def _column(self, name: str, texts: Sequence[str]) -> tuple[Cells, list[int]]:
        """The numbers in a column, and the rows that hold something else."""
        key = key_of(name)
        read = cells.step if key in STEPS else cells.moment if key in TIMES else cells.number
        filled = list(compress(range(len(texts)), texts))
        with suppress(ValueError):
            plain = list(filter(None, texts))
            if self._mark == ",":  # a point then groups thousands, and must not pass
                plain = [text.replace(".", "?").replace(",", ".") for text in plain]
            return Cells(np.array(filled, np.int64), np.fromiter(map(float, plain), np.float64)), []
        self._textual.add(name)
        values, words = {}, set()
        for text in set(texts):
            try:
                if (value := read(text, self._mark)) is not None:
                    values[text] = value
            except ValueError:
                words.add(text)
        at = [row for row in filled if texts[row] in values]
        found = Cells(np.array(at, np.int64), np.array([values[texts[row]] for row in at], np.float64))
        return found, [row for row in filled if texts[row] in words]
