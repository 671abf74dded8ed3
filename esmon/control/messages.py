"""What monitors and jobs tell each other, and its JSON form. docs/stopping.md has the protocol."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Union, get_args, get_origin

FORMAT = 1
Ending = Literal["stopped", "finished", "interrupted", "failed"]
# Each step after which a job cut its rate, and the factors' product then.
Cuts = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Request:
    """`STOP`. An empty file reads as a person's request, to whichever job is running."""

    attempt: str | None = None
    automatic: bool = False  # made by the rule, so a job that has improved since may decline it
    reason: str | None = None
    metric: str | None = None
    best_step: int | None = None
    best_value: float | None = None
    stop_step: int | None = None
    target: float | None = None  # what `metric` had to reach, after `stop_step`, to count as an improvement


@dataclass(frozen=True)
class Cut:
    """`.esmon/lr_scale`. A bare number reads as a person's cut, for whichever job is running."""

    attempt: str | None = None
    scale: float = 1.0  # the product of all the factors so far, so that reading it twice does no harm
    step: int | None = None  # of the evaluation at which the rule held


@dataclass(frozen=True)
class Card:
    """`.esmon/job.json`: who is listening."""

    attempt: str | None = None  # kept across a requeue; new on a fresh start or after an honoured stop
    started: float | None = None  # when this process began, on the clock that stamps its log
    heartbeat: int = 0  # a counter: only its change means anything
    heartbeat_seconds: float | None = None  # how often it changes
    host: str | None = None
    pid: int | None = None
    slurm_job: str | None = None
    metric: str | None = None
    mode: Literal["min", "max"] | None = None  # spelt out, to spare a job the import of the settings
    planned_steps: int | None = None
    patience_from: int | None = None  # the step at which someone resumed it after an honoured stop
    stopping: bool = False  # it has seen a request, and is winding up
    cuts: Cuts = ()


@dataclass(frozen=True)
class Receipt:
    """`.esmon/receipt.json`: how the job ended."""

    attempt: str | None = None
    state: Ending | None = None
    reason: str | None = None
    last_step: int | None = None
    metric: str | None = None
    restored_step: int | None = None
    restored_value: float | None = None
    revalidated_value: float | None = None  # from validating again after the restore
    restore_matched: bool | None = None  # whether that gave `restored_value`; None if it was not tried
    checkpoint: str | None = None  # relative to the run's folder
    test: Mapping[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """A line of `.esmon/journal.jsonl`."""

    # started, requested, cancelled, seen, declined, cut, applied, hook, or a receipt's state
    event: str | None = None
    time: float | None = None  # on the writer's clock; for display only
    who: str | None = None
    attempt: str | None = None
    step: int | None = None
    rule: str | None = None
    evidence: str | None = None
    scale: float | None = None  # of a cut


type Message = Request | Cut | Card | Receipt | Entry


def encode(message: Message) -> bytes:
    """One line of strict JSON: a number that is not finite becomes null."""
    loose = json.dumps({"format": FORMAT, **asdict(message)})
    return json.dumps(json.loads(loose, parse_constant=lambda _: None)).encode() + b"\n"


def decode[M: Message](kind: type[M], data: bytes) -> M:
    """Unknown keys are passed over, so that later releases can add some. Raises ValueError on bad JSON."""
    try:
        found = json.loads(data, object_hook=_with_tuples)
    except RecursionError:
        raise ValueError("JSON nested too deeply") from None
    if not isinstance(found, dict):
        raise ValueError("not a JSON object")
    known = {f.name: found[f.name] for f in fields(kind) if f.name in found and _fits(found[f.name], f.type)}
    return kind(**known)


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(part) if isinstance(part, list) else part for key, part in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _fits(value: object, kind: Any) -> bool:
    """Anyone can write these files, so a value of the wrong type reads as absent."""
    origin, members = get_origin(kind), get_args(kind)
    if origin is Union:
        return any(_fits(value, member) for member in members)
    if origin is Literal:
        return value in members
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(v, members[1]) for v in value.values())
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        kinds = members[:1] * len(value) if members[-1] is ... else members
        return len(kinds) == len(value) and all(map(_fits, value, kinds, strict=True))
    if isinstance(value, int) and abs(value) >= 2**63:
        return False
    if kind is float:
        return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    return type(value) is kind
