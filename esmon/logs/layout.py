"""The files of one run, and what its series are called."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from esmon.logs.ledger import Contents
from esmon.logs.points import RUN_SEPARATOR

type Files = Mapping[Path, Contents]


class Member(NamedTuple):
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
