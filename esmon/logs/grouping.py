"""Which folders and files make one run."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from esmon.logs.follow import is_event_file
from esmon.logs.layout import Files, Layout, Member
from esmon.logs.resumes import DATED, resumed_folders
from esmon.logs.siblings import by_label, with_tables
from esmon.vocabulary import role_of, split_named

# Sub-folders that hold some of their parent's log, where the parent has one.
_ANNEX = re.compile(r"\d{9,}\.\d+|hparams?|tb|tensorboard|tb_logs|logs?|summaries|vis_data", re.I)
_SPLIT_AFFIX = re.compile(r"^(?:train|e?val)[a-z]*[-_.]|[-_.](?:train|e?val)[a-z]*$", re.I)
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")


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

    homes, annexes, unsplit = {}, set(), set()
    for folder in events.keys() | tables.keys():
        tags = {tag for path in events.get(folder, []) + tables.get(folder, []) for tag in files[path].counts}
        homes[folder] = _home(root, folder, tags)
        if tags and all(tag.startswith("hparam") for tag in tags):  # `add_hparams`, with any `run_name`
            annexes.add(folder)
        if _SPLIT_AFFIX.search(folder.name) and not any(role_of(tag).split for tag in tags):
            unsplit.add(folder)
    _join_halves(root, homes, unsplit, events)
    with_log = {home for home, _ in homes.values()}
    with_events = {homes[folder][0] for folder in events}
    for folder, (home, prefix) in list(homes.items()):
        if (_ANNEX.fullmatch(home.name) or home in annexes) and home != root and home.parent in with_log:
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
        for layout in with_tables(run, tables_at[home], files, home in carded)
    ]
    return [each for layout in layouts for each in by_label(layout, files)]


def may_join_parent(name: str) -> bool:
    """Whether a folder so named may be part of a run with its parent or its siblings."""
    return bool(
        name == "runs"
        or _ANNEX.fullmatch(name)
        or _CHECKPOINT.fullmatch(name)
        or DATED.match(name)
        or _SPLIT_AFFIX.search(name)
        or split_named(name)
    )


def _home(root: Path, folder: Path, tags: set[str]) -> tuple[Path, str]:
    """The run's folder, and the prefix that says which part of the run this folder is."""
    if len(tags) == 1:  # `add_scalars("loss", {"val": ...})` writes "loss" into loss_val/ or loss/val/
        [tag] = tags
        for home in folder.parents[: min(4, len(folder.parts) - len(root.parts))]:
            below = "/".join(folder.parts[len(home.parts) :])
            if below.startswith((f"{tag}/", f"{tag.replace('/', '_')}_")):
                return home, f"{below}/"
    split = split_named(folder.name)
    # Ultralytics calls a whole run "train", and people call a trial "test"; their series give them away.
    if not split or any(role_of(tag).split not in (None, split) for tag in tags):
        return folder, ""
    return (
        (folder.parent, f"{folder.name}/")
        if folder != root
        else (folder, f"{folder.name}/" * (split != "train"))
    )


def _join_halves(
    root: Path, homes: dict[Path, tuple[Path, str]], unsplit: set[Path], events: Mapping[Path, list[Path]]
) -> None:
    """`a_val/` is part of `a_train/` beside it, and `eval_a/` of the log above: their tags name no split."""
    halves = {
        (folder.parent, _SPLIT_AFFIX.sub("", folder.name), role_of(folder.name).split): folder
        for folder in unsplit
        if folder != root and homes[folder] == (folder, "")
    }
    for (parent, rest, split), folder in halves.items():
        if split == "val" and (twin := halves.get((parent, rest, "train"))):
            homes[folder] = twin, "val/"
        elif split == "val" and parent in events:
            homes[folder] = homes[parent][0], f"{folder.name}/"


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
