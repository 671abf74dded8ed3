"""Reads a text file as lines or as one document, whichever it turns out to be."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from esmon.logs.points import Batch, Reread
from esmon.logs.tables.axes import WrongAxis
from esmon.logs.tables.document import DocumentReader, IsDocument, is_document
from esmon.logs.tables.reader import TableReader


class TextReader:
    def __init__(self, path: Path, named: bool) -> None:
        self._path, self._named = path, named
        self._unfit = frozenset[str]()
        self._reader = self._new_reader()
        self._is_spent = False

    @property
    def offset(self) -> int:
        return self._reader.offset

    @property
    def passed_over(self) -> str | None:
        return self._reader.passed_over

    def can_go_on(self, has_grown: bool) -> bool:
        """A text file that changes without growing has been written anew."""
        return has_grown and not self._is_spent

    def read(self, file: BinaryIO, size: int, at_rest: bool) -> Iterator[Batch]:
        reader = self._reader
        self._is_spent = isinstance(reader, DocumentReader)
        try:
            yield from reader.read(file, size)
            if at_rest and isinstance(reader, TableReader):
                for batch in reader.read_tail(file, size):
                    self._is_spent = True
                    yield batch
        except WrongAxis as lesson:
            self._unfit = lesson.unfit
            self._reader = self._new_reader()
            raise Reread from None
        except IsDocument:
            self._reader = DocumentReader(self._unfit, expected=self._named)
            raise Reread from None

    def _new_reader(self) -> TableReader | DocumentReader:
        if is_document(self._path.name):
            return DocumentReader(self._unfit)
        return TableReader(self._path, self._named, self._unfit)
