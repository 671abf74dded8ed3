"""A run's settings, from the files that frameworks leave beside its log, or else from the log."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from esmon.logs.embedded import embedded_settings

# Lightning; Ultralytics and timm; YOLOv5; Ray; Hydra; and what people call their own.
FILES = (
    *("hparams.yaml", "args.yaml", "opt.yaml", "params.json", ".hydra/config.yaml"),
    *("hparams.json", "args.json", "config.yaml", "config.yml", "config.json"),
)
LARGEST, MOST, DEEPEST = 256 << 10, 1000, 8
type Value = str | float | bool


class Hyperparameters(Mapping[str, Value]):
    """Read when first asked for, since no verdict depends on them. A malformed file gives none."""

    def __init__(self, folder: Path, event_files: list[Path], stated: Mapping[str, object]) -> None:
        """`stated`: what the readers met in the run's tables."""
        self._folder, self._event_files, self._stated = folder, event_files, stated

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def _values(self) -> dict[str, Value]:
        # The newest of the files that have any; a resume may have changed them.
        embedded = next(filter(None, map(embedded_settings, self._event_files[:-9:-1])), {})
        return _flattened({**self._stated, **embedded}) | self._beside()

    def _beside(self) -> dict[str, Value]:
        for name in FILES:
            path = self._folder / name
            with suppress(OSError, ValueError, RecursionError):
                if os.path.isfile(path) and path.stat().st_size <= LARGEST:
                    text = path.read_text("utf-8-sig", errors="replace")
                    tree = json.loads(text) if name.endswith(".json") else _yaml(text)
                    if values := _flattened(tree):
                        return values
        return {}


def _yaml(text: str) -> object:
    import yaml

    # The base loader builds only text, lists and maps, and passes over Lightning's Python tags.
    try:
        return yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError:
        return None


def _flattened(tree: object) -> dict[str, Value]:
    values: dict[str, Value] = {}
    pending = [("", tree, 0)]
    for prefix, branch, depth in pending:
        for key, value in branch.items() if isinstance(branch, dict) else ():
            if len(values) + len(pending) > MOST:  # YAML's aliases can make a small file a vast tree
                return values
            if isinstance(value, dict) and depth < DEEPEST:
                pending.append((f"{prefix}{key}.", value, depth + 1))
            elif isinstance(value, str | int | float):
                values[f"{prefix}{key}"] = _typed(value)
    return values


def _typed(value: Value) -> Value:
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(parsed := json.loads(value), int | float):
                return parsed
    return value
