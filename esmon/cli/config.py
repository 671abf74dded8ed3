"""The rule's settings: flags beat ESMON_* variables, which beat esmon.toml or [tool.esmon]."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from esmon.cli.spelling import TRUTHS, did_you_mean, spelt
from esmon.errors import EsmonError
from esmon.report.text import printable
from esmon.settings import Delta, Override, Rule

OWN_FILE, PROJECT_FILE = "esmon.toml", "pyproject.toml"


def _share(text: str) -> float:
    top, _, bottom = text.partition("/")
    return float(top) / float(bottom or 1)


_READERS: dict[str, tuple[Callable[[str], object], str]] = {
    "metric": (str, "a name"),
    "mode": (str, "min or max"),
    "patience": (lambda text: text if text == "auto" else int(text), "'auto' or a whole number from 1"),
    "min_delta": (Delta.parse, "like 0.001 or 0.1%"),
    "warmup": (int, "a whole number"),
    "test_is_validation": (lambda text: TRUTHS[text.lower()], "true or false"),
    "like": (str, "a framework"),
    "on_plateau": (str, "stop or cut-lr"),
    "lr_factor": (_share, "like 0.5 or 1/10"),
    "lr_floor": (_share, "like 0.001 or 1/1024"),
}
NAMES = tuple(_READERS)


def parsed(given: Mapping[str, object]) -> dict[str, Any]:
    """Settings as they were typed -> values for Rule's fields, checked."""
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in _READERS:
            raise EsmonError(f"no setting {key!r}{did_you_mean(key, NAMES)}")
        read, wanted = _READERS[name]
        try:
            values[name] = read(str(value))
        except ValueError, KeyError, ZeroDivisionError:
            raise EsmonError(f"{spelt(name)} must be {wanted}, not {value!r}") from None
    Rule(**values)
    return values


def parse_rule(given: Mapping[str, object]) -> Rule:
    """From these settings alone, with no variables and no file."""
    return Rule(**parsed(given))


def load(flags: Mapping[str, object], logs: Sequence[Path]) -> tuple[Rule, tuple[Override, ...]]:
    fixed: dict[str, Any] = {}
    for name in NAMES:
        if text := os.environ.get(variable := f"ESMON_{name.upper()}"):
            with _blaming(variable):
                fixed |= parsed({name: text})
    fixed |= parsed(flags)
    path, table = _find(logs)
    with _blaming(path):
        runs = table.pop("runs", {})
        if not isinstance(runs, dict) or not all(isinstance(changes, dict) for changes in runs.values()):
            raise EsmonError('runs must hold a table for each pattern, such as [runs."sweep/*"]')
        overrides = tuple(
            Override(pattern, {name: value for name, value in parsed(changes).items() if name not in fixed})
            for pattern, changes in runs.items()
        )
        return replace(parse_rule(table), **fixed), overrides


def save(rule: Rule, logs: Sequence[Path]) -> Path:
    """Write the rule where `load` finds it, keeping the file's comments and overrides."""
    import tomlkit

    from esmon.control.files import Folder, is_absent

    path = _find(logs)[0].resolve()
    if _is_run_folder(path.parent, logs):
        raise EsmonError(f"{path.parent} is a run's folder, and settings are never read from one")
    with _blaming(path):
        document = tomlkit.parse("" if is_absent(path) else path.read_text("utf-8-sig"))
        table: Any = document["tool"]["esmon"] if path.name == PROJECT_FILE else document
        for name, value in vars(rule).items():
            if name != spelt(name):
                table.pop(name, None)
            if value == getattr(Rule, name):
                table.pop(spelt(name), None)
            else:
                table[spelt(name)] = str(value) if isinstance(value, Delta) else value
        Folder(path.parent).replace(path.name, tomlkit.dumps(document).encode())
    return path


def _find(logs: Sequence[Path]) -> tuple[Path, dict[str, Any]]:
    """The nearest settings at or above the working folder; failing that, where they would go."""
    here = Path.cwd()
    for path in (folder / name for folder in (here, *here.parents) for name in (OWN_FILE, PROJECT_FILE)):
        if not os.path.isfile(path):
            continue
        with _blaming(path):
            text = path.read_text("utf-8-sig")
            if path.name == PROJECT_FILE and "tool.esmon" not in text:
                continue
            if _is_run_folder(path.parent, logs):
                print(printable(f"esmon: {path} is ignored: it is in a run's folder"), file=sys.stderr)
                continue
            import tomllib

            table = tomllib.loads(text)
            return path, table.get("tool", {}).get("esmon", {}) if path.name == PROJECT_FILE else table
    return here / OWN_FILE, {}


def _is_run_folder(folder: Path, logs: Sequence[Path]) -> bool:
    """Whoever wrote a log must not get to choose how it is judged."""
    marks = [".esmon", "*tfevents*"]
    if any(folder.is_relative_to(log.resolve()) for log in logs):
        marks += ["*.csv", "*.jsonl", "trainer_state.json"]
    return any(next(folder.glob(mark), None) for mark in marks)


@contextmanager
def _blaming(source: object) -> Iterator[None]:
    try:
        yield
    except (EsmonError, OSError, ValueError) as error:
        raise EsmonError(f"{source}: {getattr(error, 'strerror', None) or error}") from None
