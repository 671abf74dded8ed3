"""A folder that one job logged to in event files and another in a table: which job is the earlier."""

import numpy as np

from esmon.logs.timeline import Timeline
from esmon.series import Floats
from esmon.vocabulary import role_of

LEAST_GAP = 600  # seconds; a writer's buffer or a slow copy leaves less between two logs of one job
_ROUNDING = 0.01
_UNITS = np.array([1, 100, 0.01])  # one log may hold percentages


def abandon_earlier(events: Timeline, tables: list[Timeline]) -> None:
    for table in tables:
        if table.modified < events.parts[0].opened and events.is_whole_job:
            table.abandoned = True
        elif table.modified > events.modified + LEAST_GAP and table.is_whole_job and _differ(events, table):
            events.abandoned = True


def _differ(events: Timeline, table: Timeline) -> bool:
    """A table has no date of birth, and may be a late copy of the events. Then the two begin alike."""
    differences = []
    for ours, theirs in _same_figures(events, table):
        old, new = events.values(ours), table.values(theirs)
        differences.append(not (_is_among(old[0], new[:2]) or _is_among(new[0], old[:2])))
    return bool(differences) and all(differences)


def _same_figures(events: Timeline, table: Timeline) -> list[tuple[str, str]]:
    by_role = {role: name for name in events.names if (role := role_of(name)).split == "val" and role.mode}
    return [(by_role[role], name) for name in table.names if (role := role_of(name)) in by_role]


def _is_among(value: float, others: Floats) -> bool:
    return bool(np.isclose(others[:, None], value * _UNITS, _ROUNDING, _ROUNDING / 2, equal_nan=True).any())
