"""Tables in one folder: which are runs of their own, and which are parts of one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from esmon.logs.layout import Files, Layout, Member
from esmon.logs.ledger import Contents
from esmon.logs.points import RUN_SEPARATOR
from esmon.vocabulary import FILLER, SPLITS, role_of, split_named, words_of

_EXPORT = re.compile(r"run[-_](?P<run>.*?)-tag-(?P<tag>.+)")


def with_tables(run: Layout, tables: list[Member], files: Files, carded: bool) -> Iterator[Layout]:
    """Like tables side by side are runs of their own; the others join the folder's run."""
    has_events = any(files[member.path].counts for member in run.events)
    if has_events and not tables:
        yield run
        return
    families: dict[str, list[Member]] = defaultdict(list)
    for table in tables:
        families[_family(table, files)].append(table)
    for members in list(families.values()):
        for twin in _twins(members, files):
            members.remove(twin)
            families[twin.path.name] = [twin]
    families = {key: members for key, members in families.items() if members}
    rivals = set() if carded else _rivals(families, files)
    for key, members in families.items():
        if key in rivals:
            yield Layout(members[0].path, tables=_named(members, files, beside_events=False))
    own = [member for key, members in families.items() if key not in rivals for member in members]
    run.tables = _named(own, files, has_events, newest_first=carded)
    if own or has_events:
        yield run


def _family(table: Member, files: Files) -> str:
    """What is left of a file's name once splits, tags and words like "log" are taken out."""
    export = _EXPORT.fullmatch(table.path.stem)
    words = words_of(export["run"] if export else table.path.stem)
    return " ".join(w for w in words if w not in SPLITS and w not in FILLER and not role_of(w).mode)


def _twins(family: list[Member], files: Files) -> list[Member]:
    """Tables of one form and one split, with other values: `bce.csv` and `dice.csv` name runs, not tags."""
    forms: dict[object, list[Member]] = defaultdict(list)
    for table in family:
        tags = frozenset(files[table.path].counts)
        if any(role_of(tag).mode for tag in tags):
            forms[table.prefix, table.path.suffix, role_of(table.path.stem).split, tags].append(table)
    return [
        table
        for alike in forms.values()
        if not all(_is_copy(files[alike[0].path], files[other.path]) for other in alike[1:])
        for table in alike
    ]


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


def _is_summary(table: Contents, runs: int) -> bool:
    """A table with one row for each run."""
    if max(table.counts.values()) > 1:
        return False
    return len({int(table.column(tag).positions[0]) for tag in table.counts}) >= runs


def _is_copy(one: Contents, other: Contents) -> bool:
    return one.counts == other.counts and all(
        np.array_equal(one.column(tag).values, other.column(tag).values, equal_nan=True) for tag in one.counts
    )


def _named(
    tables: list[Member], files: Files, beside_events: bool, newest_first: bool = False
) -> list[Member]:
    """The main table's columns keep their names. Any other's take its stem in front.

    `newest_first`: like tables in a job's own folder are its attempts, one after another.
    """

    def roles(table: Member) -> Iterable[tuple[str | None, str | None]]:
        return ((role_of(tag).split, role_of(tag).mode) for tag in files[table.path].counts)

    def fitness(table: Member) -> tuple[bool, bool, float, str]:
        is_one_row = max(files[table.path].counts.values()) == 1
        age = -files[table.path].modified if newest_first else 0
        return is_one_row, not any(split == "val" for split, _ in roles(table)), age, table.path.name

    named, has_main = [], beside_events
    for table in sorted(tables, key=fitness):
        stem, tags = table.path.stem, list(files[table.path].counts)
        if len(tags) == 1 and tags[0].casefold() == "value":
            export = _EXPORT.fullmatch(stem)
            splits = [word for word in words_of(export["run"]) if word in SPLITS] if export else []
            name = "/".join([*splits[-1:], export["tag"] if export else stem])
            named.append(Member(table.path, value_name=table.prefix + name))
            continue
        split = role_of(stem).split if len(tables) > 1 else split_named(stem)
        says_split = split and (len(tables) > 1 or split != "train") and not any(s for s, _ in roles(table))
        says_tag = role_of(stem).mode and not any(mode for _, mode in roles(table))
        is_main = not (has_main or says_split or says_tag or table.prefix)
        has_main |= is_main
        taken = any(other.prefix == f"{table.prefix}{stem}/" for other in named)
        named.append(
            Member(table.path, "" if is_main else f"{table.prefix}{table.path.name if taken else stem}/")
        )
    return named


def by_label(layout: Layout, files: Files) -> Iterator[Layout]:
    """A table that holds several runs gives one run a label."""
    plain = []
    for table in layout.tables:
        labels = dict.fromkeys(tag.rpartition(RUN_SEPARATOR)[0] for tag in files[table.path].counts)
        if len(labels) == 1:
            plain.append(table)
        elif not _is_summary(files[table.path], len(labels)):
            yield from (
                Layout(table.path, tables=[Member(table.path, label=label)], label=label) for label in labels
            )
    if plain or layout.events:
        yield Layout(layout.path, layout.events, plain)
