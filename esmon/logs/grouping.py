"""Which folders and files make one run, and what its series are called."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from esmon.logs.follow import is_event_file
from esmon.logs.ledger import Contents
from esmon.logs.points import RUN_SEPARATOR
from esmon.logs.resumes import DATED, resumed_folders
from esmon.vocabulary import FILLER, TEST, TRAIN, VALIDATION, role_of, words_of

Files = Mapping[Path, Contents]
_SPLITS = TRAIN + VALIDATION + TEST
# Sub-folders that hold some of their parent's log, where the parent has one.
_ANNEX = re.compile(r"\d{9,}\.\d+|hparams?|tb|tensorboard|tb_logs|logs?|summaries|vis_data", re.I)
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_EXPORT = re.compile(r"run[-_](?P<run>.*?)-tag-(?P<tag>.+)")


@dataclass(frozen=True)
class Member:
    """A file of a run."""

    path: Path
    prefix: str = ""  # goes before each of its names
    label: str | None = None  # which of the runs in the file
    value_name: str | None = None  # the name of a column that is only called "Value"

    def tags(self, contents: Contents) -> dict[str, str]:
        """The run's name for each series -> the file's."""
        tags = {}
        for tag in contents.counts:
            label, _, name = tag.rpartition(RUN_SEPARATOR)
            if self.label is None or label == self.label:
                tags[self.value_name or self.prefix + name] = tag
        return tags


@dataclass
class Layout:
    """The files of one run."""

    path: Path
    events: list[Member] = field(default_factory=list)
    tables: list[Member] = field(default_factory=list)
    label: str | None = None


def group(root: Path, files: Files, carded: set[Path]) -> list[Layout]:
    """`carded` folders hold a job's card, and so are one run with all below them."""
    events: dict[Path, list[Path]] = defaultdict(list)
    tables: dict[Path, list[Path]] = defaultdict(list)
    for path, contents in files.items():
        if is_event_file(path.name):
            events[path.parent].append(path)
        elif contents.counts:
            tables[path.parent].append(path)
    _keep_latest_checkpoint(root, tables)

    homes = {}
    for folder in events.keys() | tables.keys():
        tags = {tag for path in events.get(folder, []) + tables.get(folder, []) for tag in files[path].counts}
        homes[folder] = _home(root, folder, tags)
    with_log = {home for home, _ in homes.values()}
    with_events = {homes[folder][0] for folder in events}
    for folder, (home, prefix) in list(homes.items()):
        if _ANNEX.fullmatch(home.name) and home != root and home.parent in with_log:
            homes[folder] = home.parent, (f"{home.name}/" if home.parent in with_events else "") + prefix
    dated = {folder: [files[path] for path in paths] for folder, paths in events.items() if folder != root}
    for earlier, latest in resumed_folders(dated).items():
        homes[earlier] = latest, ""
    _join_trainer_states(homes, events, tables)
    _join_carded(root, homes, carded, events)

    runs: dict[Path, Layout] = {}
    tables_at: dict[Path, list[Member]] = defaultdict(list)
    for folder, (home, prefix) in sorted(homes.items(), key=lambda item: os.fspath(item[0])):
        run = runs.get(home) or runs.setdefault(home, Layout(home))
        run.events += [Member(path, prefix) for path in events.get(folder, ())]
        tables_at[home] += [Member(path, prefix) for path in tables.get(folder, ())]
    layouts = [
        layout
        for home, run in runs.items()
        for layout in _with_tables(run, tables_at[home], files, home in carded)
    ]
    return [each for layout in layouts for each in _by_label(layout, files)]


def may_join_parent(name: str) -> bool:
    """Whether a folder so named may be part of a run with its parent or its siblings."""
    return bool(
        name == "runs"
        or _ANNEX.fullmatch(name)
        or _CHECKPOINT.fullmatch(name)
        or DATED.match(name)
        or _split_named(name)
    )


def _home(root: Path, folder: Path, tags: set[str]) -> tuple[Path, str]:
    """The run's folder, and the prefix that says which part of the run this folder is."""
    if len(tags) == 1:  # `add_scalars("loss", {"val": ...})` writes "loss" into loss_val/ or loss/val/
        [tag] = tags
        for home in folder.parents[: min(4, len(folder.parts) - len(root.parts))]:
            below = "/".join(folder.parts[len(home.parts) :])
            if below.startswith((f"{tag}/", f"{tag.replace('/', '_')}_")):
                return home, f"{below}/"
    split = _split_named(folder.name)
    # Ultralytics calls a whole run "train", and people call a trial "test"; their series give them away.
    if not split or any(role_of(tag).split not in (None, split) for tag in tags):
        return folder, ""
    return (
        (folder.parent, f"{folder.name}/")
        if folder != root
        else (folder, f"{folder.name}/" * (split != "train"))
    )


@lru_cache(maxsize=1 << 16)
def _split_named(name: str) -> str | None:
    """The split, if the name says nothing else."""
    plain = all(word in _SPLITS or word in FILLER for word in words_of(name))
    return role_of(name).split if plain else None


def _keep_latest_checkpoint(root: Path, tables: dict[Path, list[Path]]) -> None:
    """Each checkpoint of the HF Trainer holds the whole history so far."""
    numbered = [(int(m[1]), f) for f in tables if f != root and (m := _CHECKPOINT.fullmatch(f.name))]
    for _, folder in sorted(numbered, reverse=True):
        present = {path.name for path in tables[folder.parent]}
        tables[folder.parent] += [path for path in tables.pop(folder) if path.name not in present]


def _join_trainer_states(
    homes: dict[Path, tuple[Path, str]], events: Mapping[Path, list[Path]], tables: Mapping[Path, list[Path]]
) -> None:
    """The HF Trainer's newest `runs/<date>` and the state in its output folder are one run."""
    for output in [
        folder for folder, paths in tables.items() if any(p.name == "trainer_state.json" for p in paths)
    ]:
        inside = [folder for folder in events if folder.parent == output / "runs"]
        if inside:
            newest = homes[max(inside, key=lambda folder: max(path.name for path in events[folder]))][0]
            homes.update({folder: (output, "") for folder in inside if homes[folder][0] == newest})


def _join_carded(
    root: Path, homes: dict[Path, tuple[Path, str]], carded: set[Path], events: Mapping[Path, list[Path]]
) -> None:
    if not carded:
        return
    for folder, (home, prefix) in list(homes.items()):
        owner = next((above for above in (folder, *folder.parents) if above in carded), None)
        if owner == folder:
            homes[folder] = owner, ""
        elif owner and owner != home:
            # Beside the job's own log they are extras; without one, they are its attempts, one after another.
            below = folder.relative_to(owner).as_posix()
            homes[folder] = owner, f"{below}/" if owner in events else prefix


def _with_tables(run: Layout, tables: list[Member], files: Files, carded: bool) -> Iterator[Layout]:
    """Like tables side by side are runs of their own; the others join the folder's run."""
    families: dict[str, list[Member]] = defaultdict(list)
    for table in tables:
        families[_family(table, files)].append(table)
    rivals = set() if carded else _rivals(families, files)
    for key, members in families.items():
        if key in rivals:
            yield Layout(members[0].path, tables=_named(members, files, beside_events=False))
    own = [member for key, members in families.items() if key not in rivals for member in members]
    has_events = any(files[member.path].counts for member in run.events)
    run.tables = _named(own, files, has_events)
    if own or has_events:
        yield run


def _family(table: Member, files: Files) -> str:
    """What is left of a file's name once splits, tags and words like "log" are taken out."""
    export = _EXPORT.fullmatch(table.path.stem)
    words = words_of(export["run"] if export else table.path.stem)
    return " ".join(w for w in words if w not in _SPLITS and w not in FILLER and not role_of(w).mode)


def _rivals(families: Mapping[str, list[Member]], files: Files) -> set[str]:
    names = {key: {tag for m in members for tag in files[m.path].counts} for key, members in families.items()}
    if "" in names:  # mmengine writes its scalars twice, under two names
        first = files[families[""][0].path]
        names = {k: v for k, v in names.items() if not k or not _is_copy(first, files[families[k][0].path])}
    shapes: dict[frozenset[str], list[str]] = defaultdict(list)
    for key, tags in names.items():
        shapes[frozenset(tags)].append(key)
    return {
        key
        for tags, keys in shapes.items()
        if len(keys) > 1 or any(other != tags and _are_alike(tags, other) for other in shapes)
        for key in keys
    }


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return any(role_of(tag).mode for tag in one & other) or 2 * len(one & other) >= len(one | other)


def _is_copy(one: Contents, other: Contents) -> bool:
    return one.counts == other.counts and all(
        np.array_equal(one.column(tag).values, other.column(tag).values, equal_nan=True) for tag in one.counts
    )


def _named(tables: list[Member], files: Files, beside_events: bool) -> list[Member]:
    """The main table's columns keep their names. Any other's take its stem in front."""

    def roles(table: Member) -> Iterable[tuple[str | None, str | None]]:
        return ((role_of(tag).split, role_of(tag).mode) for tag in files[table.path].counts)

    named, has_main = [], beside_events
    for table in sorted(
        tables, key=lambda t: (not any(split == "val" for split, _ in roles(t)), t.path.name)
    ):
        stem, tags = table.path.stem, list(files[table.path].counts)
        if len(tags) == 1 and tags[0].casefold() == "value":
            export = _EXPORT.fullmatch(stem)
            splits = [word for word in words_of(export["run"]) if word in _SPLITS] if export else []
            name = "/".join([*splits[-1:], export["tag"] if export else stem])
            named.append(Member(table.path, value_name=table.prefix + name))
            continue
        split = role_of(stem).split if len(tables) > 1 else _split_named(stem)
        says_split = split and (len(tables) > 1 or split != "train") and not any(s for s, _ in roles(table))
        says_tag = role_of(stem).mode and not any(mode for _, mode in roles(table))
        is_main = not (has_main or says_split or says_tag or table.prefix)
        has_main |= is_main
        taken = any(other.prefix == f"{table.prefix}{stem}/" for other in named)
        named.append(
            Member(table.path, "" if is_main else f"{table.prefix}{table.path.name if taken else stem}/")
        )
    return named


def _by_label(layout: Layout, files: Files) -> Iterator[Layout]:
    """A table that holds several runs gives one run a label."""
    plain = []
    for table in layout.tables:
        labels = dict.fromkeys(tag.rpartition(RUN_SEPARATOR)[0] for tag in files[table.path].counts)
        if len(labels) == 1:
            plain.append(table)
        else:
            yield from (
                Layout(table.path, tables=[Member(table.path, label=label)], label=label) for label in labels
            )
    if plain or layout.events:
        yield Layout(layout.path, layout.events, plain)
