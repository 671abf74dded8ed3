"""Reads and checks the numbers that options take."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress


def number(low: float, high: float, whole: bool = False) -> Callable[[str], float]:
    """A reader for this range. A whole number may be written as 1e3."""

    def read(text: str) -> float:
        with suppress(ValueError):
            value = int(text) if whole and text.isdecimal() else float(text)
            if low <= value <= high and not (whole and value % 1):
                return int(value) if whole else value
        kind = "a whole number" if whole else "a number"
        raise ArgumentTypeError(f"must be {kind} from {low:g} to {high:g}, not {text}")

    return read


COUNT, SHARE = number(1, 2**31, whole=True), number(0, 1)


def seconds(text: str) -> float:
    return _seconds(text, zero=True)


def positive_seconds(text: str) -> float:
    return _seconds(text, zero=False)


def _seconds(text: str, zero: bool) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(text)) < math.inf or (zero and amount == 0):
            return amount
    raise ArgumentTypeError(f"must be a number of seconds {'from' if zero else 'above'} 0, not {text}")
