"""Dated sibling folders: torch opens one for each run, and the HF Trainer one for each resume of a run."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from esmon.logs.ledger import Contents
from esmon.logs.part import opened_at
from esmon.vocabulary import role_of

DATED = re.compile(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d|\d{4}-?\d\d-?\d\d[-_T]\d\d[-_:]?\d\d")


class _Span(NamedTuple):
    """Where a folder's training loss begins and ends."""

    began: float
    ended: float
    folder: Path
    tag: str
    first_step: int
    last_step: int
    interval: int


def resumed_folders(folders: Mapping[Path, list[Contents]]) -> dict[Path, Path]:
    """Each folder that a later one carries on from -> the last of its chain."""
    siblings = defaultdict(list)
    for folder in folders:
        if DATED.match(folder.name):
            siblings[folder.parent].append(folder)
    latest: dict[Path, Path] = {}
    for dated in siblings.values():
        if len(dated) > 1:
            spans = sorted(span for folder in dated if (span := _span(folder, folders[folder])))
            chains: list[list[_Span]] = []
            for span in spans:
                fitting = [chain for chain in chains if _resumes(span, chain)]
                if fitting:
                    max(fitting, key=lambda chain: chain[-1].ended).append(span)
                else:
                    chains.append([span])
            latest |= {span.folder: chain[-1].folder for chain in chains for span in chain[:-1]}
    return latest


def _span(folder: Path, files: list[Contents]) -> _Span | None:
    files = sorted(files, key=opened_at)
    tags = (tag for file in files for tag in file.counts)
    tag = next((tag for tag in tags if role_of(tag).is_training and role_of(tag).kind == "loss"), None)
    if tag is None:
        return None
    holding = [file for file in files if tag in file.counts]
    first, last = holding[0].column(tag), holding[-1].column(tag)
    return _Span(
        began=max(opened_at(holding[0]), float(first.times[0])),
        ended=max(opened_at(holding[-1]), float(last.times[-1])),
        folder=folder,
        tag=tag,
        first_step=int(first.steps[0]),
        last_step=int(last.steps[-1]),
        interval=int(first.steps[1] - first.steps[0]) if len(first.steps) > 1 else 0,
    )


def _resumes(later: _Span, chain: list[_Span]) -> bool:
    """It begins once the other has ended, in mid-training, and at a step that the other had about reached."""
    start, earlier = chain[0], chain[-1]
    interval = max(later.interval, earlier.interval, start.interval) or start.first_step
    return (
        later.tag == earlier.tag
        and later.began >= earlier.ended
        and max(start.first_step, later.interval) < later.first_step <= earlier.last_step + 2 * interval
    )
