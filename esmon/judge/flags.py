"""Questions about a column of flags. On a short column, the plainest numpy calls cost the most."""

from functools import cache

import numpy as np

from esmon.series import Flags, Ints


def any_of(flags: Flags) -> bool:
    return bool(np.count_nonzero(flags))


def all_of(flags: Flags) -> bool:
    return int(np.count_nonzero(flags)) == len(flags)


def counting(count: int) -> Ints:
    """1, 2, 3 and so on. It is shared, and cannot be written to."""
    return _counting(count.bit_length())[:count]


def count_to_last(flags: Flags) -> Ints:
    """For each index, how many come up to and with the last flagged one; 0 before the first."""
    return np.maximum.accumulate(counting(len(flags)) * flags)


def streak(flags: Flags) -> Ints:
    """For each index, how many in a row have been flagged, up to and with it."""
    return counting(len(flags)) - count_to_last(~flags)


def lately(flags: Flags, within: int | Ints) -> Flags:
    """For each index, whether a flagged one lies less than `within` back."""
    last = count_to_last(flags)
    return (last > 0) & (counting(len(flags)) - last < within)


@cache
def _counting(bits: int) -> Ints:
    numbers = np.arange(1, 2**bits)
    numbers.flags.writeable = False
    return numbers
