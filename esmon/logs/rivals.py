"""Puts a run's event files in order, and notices when two processes wrote the same series at once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from esmon.logs.part import Mark, Part
from esmon.vocabulary import role_of

OWN_SUFFIX = ".esmon"  # of the event files that esmon writes for a job


class Clash(NamedTuple):
    """Two jobs in one folder."""

    kept: Part
    ignored: Part
    until: Mark  # the ignored file's last point


def by_writer(parts: list[Part]) -> list[list[Part]]:
    """Where a framework's logger writes beside esmon's callback, the callback's files come first, apart.

    Its figures are those by which the job picks its best: reduced over ranks, and logged once that is safe.
    """
    if len(parts) < 2:
        return [parts]
    own = [part for part in parts if part.contents.path.suffix == OWN_SUFFIX and part.tags]
    if not own or len(own) == len(parts):
        return [parts]
    began, ended = min(part.opened for part in own), max(part.contents.modified for part in own)
    beside = [
        part
        for part in parts
        if part.contents.path.suffix != OWN_SUFFIX
        and part.opened <= ended
        and part.contents.modified >= began
    ]
    main = [part for part in parts if part not in beside]
    taken = {name for part in main for name in part.tags}
    renamed = [
        Part(
            part.contents,
            {f"logger/{name}" if name in taken else name: tag for name, tag in part.tags.items()},
        )
        for part in beside
    ]
    return [main, renamed] if renamed else [main]


def in_order(parts: list[Part]) -> tuple[list[Part], Clash | None]:
    """Oldest first. Of files written at once, the one that got furthest comes last, and so is judged."""
    if len(parts) < 2:
        return parts, None
    ordered = sorted(parts, key=lambda p: (p.opened, p.contents.first_time or np.inf, p.contents.path))
    names = [name for part in ordered for name in part.tags if role_of(name).mode]
    if not names:
        return ordered, None
    name = next((name for name in names if role_of(name).split == "val"), names[0])
    holding = [at for at, part in enumerate(ordered) if name in part.tags]
    clash = None
    for first, second in pairwise(holding):
        older, newer = ordered[first], ordered[second]
        old, new = older.column(name), newer.column(name)
        # Times that are the very same in both files were given to the writers, and show nothing.
        overlap = newer.moments(new)[0] < older.moments(old)[-1] and new.times[0] not in old.times
        if not overlap or new.steps[0] > old.steps[-1]:
            clash = None
            continue
        if old.steps[-1] >= new.steps[-1]:
            ordered[first], ordered[second] = newer, older
            older, newer, old, new = newer, older, new, old
        _, ours, theirs = np.intersect1d(old.steps, new.steps, return_indices=True)
        if not np.array_equal(old.values[ours], new.values[theirs], equal_nan=True):  # else ranks of one job
            clash = Clash(newer, older, Mark(None, 0, float(older.moments(old)[-1])))
    return ordered, clash
