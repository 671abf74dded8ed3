"""What a table's headings say: which column is the step, the time or a label, and whether it is a log."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from esmon.vocabulary import role_of, split_named

# In order of preference. "" is the unnamed index that pandas writes.
STEPS = (
    *("global_step", "trainer/global_step", "train/global_step", "step", "steps", "_step"),
    *(
        "time/total_timesteps",
        "misc/total_timesteps",
        "training_iteration",
        "total_timesteps",
        "timesteps",
        "timestep",
    ),
    *("iteration", "iterations", "iter", "epoch", "epochs", "episode", "round", "unnamed:_0", ""),
)
# Data sets and summaries have these too, so they do not show a table to be a log.
_WEAK_STEPS = ("epochs", "episode", "round", "timestep", "unnamed:_0", "")
TIMES = (
    *("wall_time", "walltime", "timestamp", "_timestamp", "datetime"),
    *("time/time_elapsed", "time_total_s", "elapsed", "elapsed_time", "_runtime", "time"),
)
RUN_LABELS = (
    "run",
    "run_id",
    "run_name",
    "fold",
    "seed",
    "trial",
    "model",
    "model_name",
    "experiment",
    "method",
)
SPLIT_LABELS = ("mode", "phase", "split", "stage", "set", "subset", "dataset")
NAME_LABELS = ("tag", "series", "metric", "metric_name", "key", "name", "variable")
_SWEPT = re.compile(
    r"batch_?size|weight_decay|dropout|hidden|layers"
)  # a sweep's table has a row for each run
_COUNTER = re.compile(
    r"(?:cur(?:rent)?_)?(epoch|steps?|iter|iteration)(?:_?(?:no\.?|nr|num|number|idx|index))?"
)


@lru_cache(maxsize=1 << 14)
def key_of(header: str) -> str:
    """A header without the differences that hands and spreadsheets make."""
    key = re.sub(r"[\s-]+", "_", header.strip(" #").casefold())
    return counter[1] if (counter := _COUNTER.fullmatch(key)) else key


@lru_cache(maxsize=1 << 14)
def is_label(header: str) -> bool:
    return key_of(header) in RUN_LABELS + SPLIT_LABELS + NAME_LABELS


def is_log(headers: Iterable[str], text_columns: Collection[str]) -> bool:
    """Tells a training log from a data set, a list of predictions or a summary of many runs."""
    keys = {header: key_of(header) for header in headers}
    rest = [header for header, key in keys.items() if key not in STEPS + TIMES and not is_label(header)]
    roles = [role_of(header) for header in rest]
    metrics = sum(role.kind in ("loss", "score") for role in roles)
    has_text = any(header in rest and keys[header] != "date" for header in text_columns)
    steps = [key for key in keys.values() if key in STEPS]
    if any(key not in _WEAK_STEPS for key in steps):
        return bool(rest) and (metrics > 0 or any(role.split for role in roles) or not has_text)
    if any(_SWEPT.search(key) for key in keys.values()):
        return False
    if any(key in _WEAK_STEPS[:-2] for key in steps):
        return metrics > 0 or any(map(split_named, rest))
    if has_text or not metrics or any(keys[header] in RUN_LABELS for header in text_columns):
        return False
    if any(role.mode and (role.split or role.word == "loss") for role in roles):
        return 3 * metrics >= len(rest)
    return all(role.kind != "other" for role in roles)


def mentions_log(text: str) -> bool:
    """Whether any word could head a log's column. Far cheaper than looking for the header."""
    words = set(re.findall(r"[A-Za-z]\w*", text))
    return any(
        key_of(word) in STEPS or role_of(word).kind != "other" or role_of(word).split for word in words
    )
