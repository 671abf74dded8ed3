"""Finds a delimited table's header and separator, below whatever title it has."""

import csv
from typing import NamedTuple

from esmon.logs.tables.cells import MISSING, is_number
from esmon.logs.tables.headings import STEPS, is_log, key_of
from esmon.vocabulary import role_of

SEPARATORS = (",", "\t", ";", "|", " ")
MOST_TITLE_LINES = 100


class Header(NamedTuple):
    line: int  # counted from 0
    separator: str
    is_log: bool


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.lstrip("# ").split()
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def names_in(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in (cells[0].lstrip("\ufeff# "), *cells[1:])]


def find_header(lines: list[str]) -> Header | None:
    """The first header of a log that has a row below it; failing that, of any table."""
    candidates: dict[str, tuple[int, int, list[str]]] = {}
    other = None
    for index, line in enumerate(lines[:MOST_TITLE_LINES]):
        for separator in SEPARATORS:
            cells = split(line, separator)
            numbers = sum(map(is_number, cells))
            if not numbers:
                names = names_in(cells) if cells else []
                if any(names) and (len(names) > 1 or separator == ","):
                    known = sum(key_of(name) in STEPS[:-1] or role_of(name).kind != "other" for name in names)
                    candidates[separator] = max((known, index, names), candidates.get(separator, (0, 0, [])))
            elif separator in candidates and _fits(cells, numbers, candidates[separator][2], separator):
                _, at, names = candidates.pop(separator)
                texts = [name for name, cell in zip(names, cells, strict=False) if _is_text(cell)]
                if is_log(names, texts) and (len(names) > 1 or " " not in names[0]):
                    return Header(at, separator, is_log=True)
                other = other or Header(at, separator, is_log=False)
    return other


def _fits(cells: list[str], numbers: int, names: list[str], separator: str) -> bool:
    if len(names) == 1:  # one column, unless the title holds another separator
        return len(cells) == 1 and not any(other in names[0] for other in SEPARATORS[:-1])
    if separator == " ":  # console output is full of spaces and numbers
        return numbers == len(cells) == len(names)
    return len(cells) > 1


def _is_text(cell: str) -> bool:
    return not is_number(cell) and cell.strip().casefold() not in MISSING
