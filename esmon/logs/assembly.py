"""Builds a run from its files."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from esmon.logs.grouping import Files, Layout
from esmon.logs.timeline import Part, Timeline
from esmon.series import Run, Series
from esmon.vocabulary import role_of


class _LazySeries(Mapping[str, Series]):
    """A verdict needs four or five of a run's series, and a run may have thousands."""

    def __init__(self, timelines: list[Timeline]) -> None:
        self._homes = {name: timeline for timeline in reversed(timelines) for name in timeline.names}
        self._built: dict[str, Series] = {}

    def __getitem__(self, name: str) -> Series:
        if name not in self._built:
            self._built[name] = self._homes[name].series(name)
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._homes

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


def assemble(name: str, layout: Layout, files: Files) -> Run:
    events, tables = (
        [Part(files[member.path], member.tags(files[member.path])) for member in members]
        for members in (layout.events, layout.tables)
    )
    if len(events) > 1:
        events.sort(
            key=lambda part: (part.opened, part.contents.first_time or float("inf"), part.contents.path)
        )
    timelines = [Timeline(events, timed=True)] if events else []
    timelines += [Timeline([table], timed=False) for table in tables]
    parts = events + tables
    sizes = [(name, part.contents.counts[tag]) for part in parts for name, tag in part.tags.items()]
    return Run(
        name,
        layout.path,
        _LazySeries(timelines),
        points=sum(size for _, size in sizes),
        progress=sum(size for name, size in sizes if _shows_progress(name)),
        restarts=tuple(r.step for r in timelines[0].restarts if r.previous),
        planned_steps=next(
            (part.contents.planned_steps for part in parts if part.contents.planned_steps), None
        ),
        modified=max(part.contents.modified for part in parts),
    )


@lru_cache(maxsize=1 << 16)
def _shows_progress(name: str) -> bool:
    """Frameworks log these when they are done, too: test scores, the epoch, the HF Trainer's totals."""
    closing = ("epoch", "hp_metric", "train/train_", "train/epoch", "train/total_flos")
    return role_of(name).split != "test" and not (name in closing or name.startswith(closing[2]))
