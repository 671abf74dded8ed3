"""Follows a text file a stretch of whole lines at a time, once its head has shown it to be a log."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from esmon.logs.points import Batch
from esmon.logs.tables.axes import Axes
from esmon.logs.tables.delimited import Delimited
from esmon.logs.tables.document import IsDocument
from esmon.logs.tables.header import MOST_TITLE_LINES, find_header
from esmon.logs.tables.records import JsonLines, are_log
from esmon.logs.tables.rows import NO_POINTS

LONGEST_LINE = 16 << 20
LONGEST_HEAD = 4 << 20  # for the header and the first rows
_HEAD_BYTES, _STRETCH = 8 << 10, 8 << 20


class TableReader:
    def __init__(self, path: Path, named: bool, unfit_axes: frozenset[str]) -> None:
        """`named`: the user asked for this very file, so any table in it is a log."""
        self.offset = 0
        self.passed_over: str | None = None  # why the file is no log
        self._suffix, self._named = path.suffix.lower(), named
        self._axes = Axes(unfit_axes)
        self._format: Delimited | JsonLines | None = None
        self._given_up = False
        self._after_return = False
        self._problems: list[str] = []

    def read(self, file: BinaryIO, size: int) -> Iterator[Batch]:
        if not self._format and not self._given_up:
            self._recognise(file, size)
        while self._format and not self._given_up and self.offset < size:
            if not (data := self._whole_lines(file, size, self._format.line)):
                break
            self.offset += len(data)
            yield from self._parse(self._format, data)
        yield from self._complaints()

    def read_tail(self, file: BinaryIO, size: int) -> Iterator[Batch]:
        """The last line, if it has no line end. The reader cannot go on after this."""
        if not self._format or self._given_up:
            return
        data = os.pread(file.fileno(), min(LONGEST_LINE, max(0, size - self.offset)), self.offset).rstrip(
            b"\0"
        )
        if not data.strip():
            return
        if self._format.is_whole(data.decode(errors="replace")):
            yield from self._parse(self._format, data + b"\n")
        else:
            self._complain(self._format.line, "has no line end and may be half-written, so it is left out")
        yield from self._complaints()

    def _whole_lines(self, file: BinaryIO, size: int, line: int) -> bytes:
        """The next stretch. Its last line end is looked for first, which spares copying it."""
        stop = min(self.offset + _STRETCH, size)
        start = max(stop - _HEAD_BYTES, self.offset)
        if end := _last_line_end(os.pread(file.fileno(), stop - start, start)):
            stop = start + end
        else:
            stop = min(self.offset + LONGEST_LINE, size)
        data = os.pread(file.fileno(), stop - self.offset, self.offset)
        if not (end := _last_line_end(data)) and len(data) == LONGEST_LINE and not data.endswith(b"\0"):
            self._complain(line, f"is over {LONGEST_LINE >> 20} MB; the rest is not read")
            self._given_up = True
        return data[:end]

    def _recognise(self, file: BinaryIO, size: int) -> None:
        head = os.pread(file.fileno(), _HEAD_BYTES, 0)
        named_json = self._suffix == ".json"  # annotations and vocabularies can be one vast line
        longest = LONGEST_HEAD // 16 if named_json else LONGEST_HEAD
        while len(head.splitlines()) < 3 and len(head) < min(size, longest) and b"\0" not in head:
            if len(longer := os.pread(file.fileno(), 8 * len(head), 0)) <= len(head):
                break
            head = longer
        lines = head.splitlines(keepends=True)[:MOST_TITLE_LINES]
        texts = [line.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n") for line in lines]
        is_json = any(text.lstrip().startswith(("{", "[{")) for text in texts[:5])
        if is_json and are_log(texts):
            self._format, self.passed_over = JsonLines(self._complain), None
            return
        # Only with cause: other documents beside a log are annotations and vocabularies, and can be huge.
        if self._suffix.startswith(".json") and b"loss" in head.lower() and size < LONGEST_LINE:
            raise IsDocument
        header = None if is_json or named_json else find_header(texts)
        if header and (header.is_log or self._named):
            self._format = Delimited(texts[header.line], header.separator, header.line + 2, self._complain)
            self.offset = sum(map(len, lines[: header.line + 1]))
            self.passed_over = None
            return

        self.passed_over = (
            "no step or metric among its columns" if header else "no header with numbers below it"
        )
        if is_json:
            self.passed_over = "not one JSON object a line, with a step or a metric"
        self._given_up = len(lines) == MOST_TITLE_LINES or len(head) >= _HEAD_BYTES
        if head.startswith(b"version https://git-lfs") and self._suffix == ".csv":
            self._problems.append("is a Git LFS pointer; fetch the real file with `git lfs pull`")
            self._given_up = True
        elif b"\0" in head.rstrip(b"\0") and (self._named or self._suffix in (".csv", ".tsv")):
            self._problems.append("is not UTF-8 text (UTF-16, or a workbook?); save it as UTF-8")
            self._given_up = True
        if self._given_up:
            self.offset = len(head)  # so that a replacement is noticed

    def _parse(self, format: Delimited | JsonLines, data: bytes) -> Iterator[Batch]:
        ends_in_return = data.endswith(b"\r")
        if self._after_return:  # the last stretch ended between the two bytes of a line end
            data = data.removeprefix(b"\n")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield from map(self._axes.batch, format.parse(data))
        self._after_return = ends_in_return

    def _complain(self, line: int, message: str) -> None:
        if len(self._problems) < 100 and (problem := f"line {line}: {message}") not in self._problems:
            self._problems.append(problem)

    def _complaints(self) -> Iterator[Batch]:
        if self._problems:
            yield Batch(NO_POINTS, problems=self._problems)
            self._problems = []


def _last_line_end(data: bytes) -> int:
    """The offset after it, or 0."""
    feed = data.rfind(b"\n")
    return max(feed, data.rfind(b"\r", feed + 1)) + 1
