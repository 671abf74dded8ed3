"""What is worth telling the user's hooks: a stop that is requested, and a finding."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from esmon.control.messages import Entry
from esmon.monitor.history import open_request
from esmon.monitor.snapshot import RunSnapshot, State

type Kind = Literal["stop", "finding"]


@dataclass(frozen=True)
class Event:
    kind: Kind
    key: str  # the same for every monitor that sees this event
    run: RunSnapshot
    step: int | None
    message: str
    finding: str | None = None


class Events:
    """Gives each event once."""

    def __init__(self) -> None:
        self._first_request: dict[Path, Entry | None] = {}
        self._seen_alive: set[Path] = set()
        self._told: set[tuple[Path, str]] = set()

    def new_in(self, run: RunSnapshot) -> Iterator[Event]:
        path = run.run.path
        if run.alive:
            self._seen_alive.add(path)
        for event in (*self._stops(run), *(_findings(run) if path in self._seen_alive else ())):
            if (path, event.key) not in self._told:
                self._told.add((path, event.key))
                yield event

    def _stops(self, run: RunSnapshot) -> Iterator[Event]:
        request = open_request(run.mail)
        is_old = request == self._first_request.setdefault(run.run.path, request)
        # Only a living job's card shows that a request from before our time is meant for that job.
        if request and (not is_old or (run.alive and run.mail.card)):
            yield Event("stop", f"stop {request.time}", run, request.step, request.evidence or "")


def _findings(run: RunSnapshot) -> Iterator[Event]:
    attempt = run.mail.attempt or run.run.restarts.count(0)
    found = [(finding.code, finding.step, finding.message) for finding in run.verdict.findings]
    if run.state is State.DEAD:
        found.append(("dead", None, run.why))
    for code, step, message in found:
        again = {"stalled": step, "dead": run.mail.card and run.mail.card.started}.get(code, "")
        yield Event("finding", f"{code} {attempt} {again}".strip(), run, step, message, code)
