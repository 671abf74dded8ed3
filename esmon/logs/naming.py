"""Gives runs readable names, unique among those read together."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from esmon.logs.discovery import CARD
from esmon.logs.grouping import group
from esmon.logs.layout import Files, Layout

type Named = tuple[str, Layout]


def under(root: Path, files: Files, carded: set[Path], alone: bool) -> Iterator[Named]:
    """The runs in a folder that the user named, `alone` or among other paths."""
    base, depth = _last_part(root), len(root.parts)
    for layout in group(root, files, carded):
        below = layout.path.parts[depth:]
        yield _labelled("/".join(below if below and alone else (base, *below)), layout)


def of_files(files: Files) -> Iterator[Named]:
    """The runs in files that the user named one by one."""
    for folder in dict.fromkeys(path.parent for path in files):
        for layout in group(folder, {path: files[path] for path in files if path.parent == folder}, set()):
            if layout.path == folder and not layout.events and not _is_alone(layout.tables[0].path):
                layout.path = layout.tables[0].path
            yield _labelled(_last_part(layout.path), layout)


def unique(named: Iterable[Named]) -> dict[str, Layout]:
    """In reading order. Runs that would share a name go by their paths."""
    named = list(named)
    uses = Counter(name for name, _ in named)
    layouts = dict((name, run) if uses[name] == 1 else _labelled(str(run.path), run) for name, run in named)
    return {name: layouts[name] for name in sorted(layouts, key=natural)}


@lru_cache(maxsize=1 << 16)
def natural(name: str) -> tuple[tuple[str, float], ...]:
    """A sort key: run2 before run10, and lr0.02 before lr0.1."""
    pairs = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", name, re.A)
    return tuple((text, float(number or -1)) for text, number in pairs)


def _labelled(name: str, layout: Layout) -> Named:
    return (f"{name}/{layout.label}" if layout.label else name), layout


def _last_part(path: Path) -> str:
    return os.path.basename(os.path.abspath(path))


def _is_alone(table: Path) -> bool:
    """Whether a table's folder is its run's, so that the sentinel is the same however the run was named."""
    siblings = table.parent.glob(f"*{table.suffix}")
    return os.path.lexists(table.parent / CARD) or all(path == table for path in siblings)
