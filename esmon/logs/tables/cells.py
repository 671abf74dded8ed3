"""Numbers as people, spreadsheets and print statements write them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal
from unicodedata import normalize

type DecimalMark = Literal[".", ","]

MISSING = frozenset(("", "na", "n/a", "#n/a", "#na#", "<na>", "null", "none", "-", "--", "–", "—"))
_WRAPPED = re.compile(
    r"(?:tensor|array|tf\.tensor|np\.float\d+)\(\[*([^,\])]+)\]*(?:,\s*[a-z_]+=.*)?\)|\[([^,]+)\]"
)
_OUT_OF = re.compile(r"\[?(\d+) ?/ ?\d+\]?")
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}\b)")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_DECIMAL = {mark: re.compile(rf"[-+−]?\d*\{mark}\d+(?:[eE][-+]?\d+)?\s?%?") for mark in ".,"}


def number(text: str, mark: DecimalMark | None = ".") -> float | None:
    """None for an empty cell. Raises ValueError for text, and for `1,234` while the mark is unknown."""
    if mark != ",":
        try:
            return float(text)
        except ValueError:
            pass
    text = normalize("NFKC", text).strip().casefold().replace("−", "-")
    if text in MISSING:
        return None
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1] or wrapped[2]
    text = _SPACED.sub("", text.removesuffix("%").rstrip())
    if mark and _GROUPED[mark].fullmatch(text):
        text = text.replace("," if mark == "." else ".", "")
    return float(text.replace(",", ".") if mark == "," else text)


def step(text: str, mark: DecimalMark | None = ".") -> float | None:
    """Also `3/50`; and a step is whole, so `1,000` is never in doubt."""
    out_of = "/" in text and _OUT_OF.fullmatch(text.strip())
    return float(out_of[1]) if out_of else number(text, mark or ".")


def moment(text: str, mark: DecimalMark | None = ".") -> float | None:
    """Seconds, or an ISO date. Any other spelling is left out: no verdict depends on the time."""
    try:
        return number(text, mark)
    except ValueError:
        try:
            when = datetime.fromisoformat(text.strip())
            return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
        except ValueError:
            return None


def is_number(text: str) -> bool:
    try:
        return number(text, "," if _DECIMAL[","].fullmatch(text.strip()) else ".") is not None
    except ValueError:
        return False


def decimal_mark(texts: Iterable[str]) -> DecimalMark | None:
    """The mark that the first telling cell shows: `0,5` tells, and `1,234` does not."""
    for text in map(str.strip, texts):
        if _DECIMAL[","].fullmatch(text) and not _GROUPED["."].fullmatch(text):
            return ","
        if _DECIMAL["."].fullmatch(text) and not _GROUPED[","].fullmatch(text):
            return "."
    return None
