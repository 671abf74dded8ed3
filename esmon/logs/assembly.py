"""Builds a run from its files."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from esmon.logs.hyperparameters import Hyperparameters
from esmon.logs.layout import Files, Layout
from esmon.logs.part import Part
from esmon.logs.plans import TRAINER_EPOCH, Plan, epoch_plan, trainer_plan
from esmon.logs.reuse import abandon_earlier
from esmon.logs.rivals import by_writer
from esmon.logs.tapes import Tapes
from esmon.logs.timeline import Timeline
from esmon.series import Problem, Run, Series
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


class Memory:
    """What one build of a run leaves to the next from the same files."""

    def __init__(self) -> None:
        self.tapes = Tapes()
        self.settings: Hyperparameters | None = None


def assemble(name: str, layout: Layout, files: Files, memory: Memory | None = None) -> Run:
    memory = memory or Memory()
    events, tables = (
        [Part(files[member.path], member.tags(files[member.path])) for member in members]
        for members in (layout.events, layout.tables)
    )
    of_events = [Timeline(parts, True, memory.tapes) for parts in by_writer(events) if parts]
    of_tables = [Timeline([table], False, memory.tapes) for table in tables]
    if of_events:
        abandon_earlier(of_events[0], of_tables)
    timelines = of_events + of_tables
    main = next((each for each in timelines if each.names and not each.abandoned), timelines[0])
    series = _LazySeries(timelines)
    parts = [part for timeline in timelines for part in timeline.parts]
    sizes = [(name, part.contents.counts[tag]) for part in parts for name, tag in part.tags.items()]

    stated = {key: value for table in tables for key, value in table.contents.settings.items()}
    event_files = [part.contents.path for part in parts[: len(events)]]
    if stated or memory.settings is None:
        memory.settings = Hyperparameters(layout.path, event_files, stated)
    settings = memory.settings
    plan = Plan()
    if TRAINER_EPOCH in series or "max_steps" in stated:
        plan = trainer_plan(settings, series)
    elif main.parts[0].contents.by_epoch:
        plan = epoch_plan(settings)

    problems: tuple[Problem, ...] = ()
    if main.clash:
        kept = main.clash.kept.contents.path.name
        message = f"is not judged: a second job wrote the same series to {kept} at the same time"
        problems = (Problem(main.clash.ignored.contents.path, message),)
    return Run(
        name,
        layout.path,
        series,
        points=sum(size for _, size in sizes),
        progress=sum(size for name, size in sizes if _shows_progress(name)),
        restarts=tuple(restart.step for restart in main.restarts if restart.previous),
        hyperparameters=settings,
        planned_steps=plan.steps,
        planned_metric=plan.metric,
        planned_mode=plan.mode,
        restores_itself=plan.restores,
        files=tuple(part.contents.path for part in parts),
        modified=max(part.contents.modified for part in parts),
        problems=problems,
    )


@lru_cache(maxsize=1 << 16)
def _shows_progress(name: str) -> bool:
    """Frameworks log these when they are done, too: test scores, the epoch, the HF Trainer's totals."""
    closing = ("epoch", "hp_metric", "train/train_", "train/epoch", "train/total_flos")
    return role_of(name).split != "test" and not (name in closing or name.startswith(closing[2]))
