"""Decodes many small files as one block: by itself, a small file's cost is mostly that of calling numpy."""

from bisect import bisect_right
from collections.abc import Sequence
from io import RawIOBase
from itertools import accumulate, pairwise, takewhile
from typing import BinaryIO, cast

import numpy as np

from esmon.logs.events.checksums import HEADER, all_intact, claimed_length
from esmon.logs.events.columns import Rows
from esmon.logs.events.framing import Single
from esmon.logs.events.layouts import Layouts
from esmon.logs.events.stretches import Stretch, record_bounds

type Records = list[Rows | Single]


@np.errstate(invalid="ignore")  # widening a signalling NaN would warn
def read_bundle(files: Sequence[BinaryIO], sizes: Sequence[int], layouts: Layouts) -> list[Records]:
    """The records of the first few files: as far as all are whole and intact, and none is large."""
    edges = list(accumulate(sizes, initial=0))
    block = np.empty(edges[-1], np.uint8)
    for file, (start, end) in zip(files, pairwise(edges), strict=True):
        if cast(RawIOBase, file).readinto(block.data[start:end]) != end - start:
            return []
    bounds = record_bounds(block)
    reached = set(bounds.take(bounds.searchsorted(edges), mode="clip").tolist())
    edges = list(takewhile(reached.__contains__, edges))
    bounds = bounds[: bounds.searchsorted(edges[-1]) + 1]
    if not (edges[-1] and claimed_length(block[:HEADER].tobytes()) and all_intact(block, bounds)):
        return []

    shares: list[Records] = [[] for _ in edges[1:]]
    for records in layouts.read(Stretch(block, bounds, bounds[:-1])):
        if isinstance(records, Single):
            index = bisect_right(edges, records.offset) - 1
            shares[index].append(Single(records.offset - edges[index], records.event))
            continue
        cuts = pairwise(records.offsets.searchsorted(edges).tolist())
        for share, edge, (first, end) in zip(shares, edges, cuts, strict=False):
            if first < end:
                offsets, *rest = (column[first:end] for column in records)
                share.append(Rows._make((offsets - edge, *rest)))
    return shares
