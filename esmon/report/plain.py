"""The live monitor as one line an event, for nohup and batch jobs."""

from collections.abc import Iterator
from itertools import filterfalse

from esmon.control.mailbox import Stage
from esmon.control.messages import Entry
from esmon.judge.verdict import Finding
from esmon.monitor.snapshot import RunSnapshot, Snapshot, State
from esmon.report.text import number

_ROUTINE = (State.IMPROVING, State.WAITING, State.UNJUDGED)


class Narrator:
    """Unless `in_full`, it leaves out what a launched job and its supervisor tell themselves."""

    def __init__(self, in_full: bool = True, known: Snapshot | None = None) -> None:
        self._in_full = in_full
        self._known = known or Snapshot()
        # A finding near its threshold comes and goes.
        self._told = {(run.run.name, each.code) for run in self._known.runs for each in run.verdict.findings}

    def changes(self, new: Snapshot) -> Iterator[str]:
        old, self._known = self._known, new
        # Most snapshots are the very same objects as before, and there may be thousands.
        earlier = set(old.runs)
        replaced = {run.run.name: run for run in earlier.difference(new.runs)}
        for run in filterfalse(earlier.__contains__, new.runs):
            name = run.run.name
            found = [each for each in run.verdict.findings if (name, each.code) not in self._told]
            self._told.update((name, each.code) for each in found)
            before = replaced.pop(name, None)
            yield from (f"{name}: {line}" for line in _events(before, run, found, self._in_full))
        if self._in_full:
            yield from (f"{name}: gone" for name in sorted(replaced))
        reported = set(old.problems)
        yield from (f"problem: {p.path}: {p.message}" for p in new.problems if p not in reported)


def _events(old: RunSnapshot | None, new: RunSnapshot, found: list[Finding], in_full: bool) -> Iterator[str]:
    verdict = new.verdict
    if not old or (old.verdict.metric, old.verdict.refusal) != (verdict.metric, verdict.refusal):
        if metric := verdict.metric:
            yield f"judging {metric.name} ({metric.mode}; {metric.why})"
        else:
            yield f"not judged: {verdict.refusal}"
    is_evaluated = in_full and (not old or old.verdict.evaluations != verdict.evaluations)
    if is_evaluated and (standing := verdict.standing):
        yield (
            f"step {standing.latest.step}, {number(standing.latest.value)}; {best_of(new)}; "
            f"patience {min(standing.waited, standing.patience)}/{standing.patience}"
        )
    yield from (f"{finding.code}: {finding.message}" for finding in found)

    # The journal tells of stages that came and went between two looks.
    if old and old.mail.journal != new.mail.journal:
        heard = set(old.mail.journal)
        yield from filter(None, (_noted(entry) for entry in new.mail.journal if entry not in heard))
    if _is_news(old, new) and (in_full or new.mail.stage is not Stage.REQUESTED):
        yield f"{new.state}: {new.why}"


def best_of(run: RunSnapshot) -> str:
    return f"best {number(run.best.value)} at step {run.best.step}" if run.best else "no best"


def _noted(entry: Entry) -> str | None:
    if entry.event in ("requested", "declined", "cancelled"):
        what = f"stop {entry.event}"
    elif entry.event in ("cut", "applied") and entry.scale:
        what = f"rate cut to ×{entry.scale:g} {'requested' if entry.event == 'cut' else 'applied'}"
    else:
        return None
    at = "" if entry.step is None else f" at step {entry.step}"
    return what + at + (f": {entry.evidence}" if entry.evidence else "")


def _is_news(old: RunSnapshot | None, new: RunSnapshot) -> bool:
    if new.state in _ROUTINE:
        return False
    if new.state is State.QUIET:  # every run is, until its first sign of life
        return bool(old.alive if old else new.verdict.stop)
    return not old or old.state != new.state or (new.state is State.HELD and old.why != new.why)
