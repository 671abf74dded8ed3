"""Passes over a data set's labels and samples without opening each one."""

import os
import re
from collections import defaultdict
from contextlib import suppress

from esmon.logs.follow import is_event_file, open_at_once
from esmon.logs.tables.headings import mentions_log

# A folder with this many text files holds labels or samples, unless their names say otherwise.
_CROWD = {".csv": 20_000, ".tsv": 20_000, "": 200}
_LOG_LIKE = re.compile(r"log|metric|histor|result|progress|scalar|stat|summar|loss|seed|run|trial", re.I)
_SERIAL = re.compile(r"[0-9a-f]{8,}|\d+")
_SAMPLES, _SAMPLE_BYTES = 4, 4 << 10


def worth_opening(folder: str, names: list[str]) -> list[str]:
    """Files whose names differ only in their numbers are of one kind, and a few speak for all."""
    if len(names) <= 2 * _SAMPLES:
        return names
    kept = []
    kinds = defaultdict(list)
    for name in names:
        if is_event_file(name) or _LOG_LIKE.search(name):
            kept.append(name)
        elif len(names) <= _CROWD.get(name[-4:], _CROWD[""]):
            kinds[_SERIAL.sub("", name)].append(name)
    for kind in kinds.values():
        if len(kind) <= 2 * _SAMPLES or _may_be_logs(folder, sorted(kind)[:: len(kind) // _SAMPLES]):
            kept += kind
    return kept


def _may_be_logs(folder: str, names: list[str]) -> bool:
    heads = b""
    for name in names:
        with suppress(OSError), open_at_once(os.path.join(folder, name)) as file:
            heads += file.read(_SAMPLE_BYTES) or b""
    return not heads or mentions_log(heads.decode(errors="replace"))
