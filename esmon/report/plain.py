"""The live monitor as one line an event, for nohup and batch jobs."""

from collections.abc import Iterator

from esmon.monitor.snapshot import RunSnapshot, Snapshot, State
from esmon.report.text import number

_ROUTINE = (State.IMPROVING, State.WAITING)


def changes(old: Snapshot, new: Snapshot) -> Iterator[str]:
    known = {run.run.name: run for run in old.runs}
    for run in new.runs:
        before = known.pop(run.run.name, None)
        if before is not run:
            yield from (f"{run.run.name}: {line}" for line in _events(before, run))
    yield from (f"{name}: gone" for name in known)
    reported = set(old.problems)
    yield from (f"problem: {p.path}: {p.message}" for p in new.problems if p not in reported)


def _events(old: RunSnapshot | None, new: RunSnapshot) -> Iterator[str]:
    verdict = new.verdict
    if not old or (old.verdict.metric, old.verdict.refusal) != (verdict.metric, verdict.refusal):
        metric = verdict.metric
        yield (
            f"judging {metric.name} ({metric.mode}; {metric.why})"
            if metric
            else f"not judged: {verdict.refusal}"
        )
    if (standing := verdict.standing) and (not old or old.verdict.evaluations != verdict.evaluations):
        best = (
            f"best {number(standing.best.value)} at step {standing.best.step}" if standing.best else "no best"
        )
        yield (
            f"step {standing.latest.step}, {number(standing.latest.value)}; {best}; "
            f"patience {min(standing.waited, standing.patience)}/{standing.patience}"
        )
    found = {finding.code for finding in old.verdict.findings} if old else set()
    yield from (
        f"{finding.code}: {finding.message}" for finding in verdict.findings if finding.code not in found
    )

    # The journal tells of stages that came and went between two looks.
    if old:
        heard = set(old.mail.journal)
        for entry in new.mail.journal:
            if entry not in heard and entry.event in ("requested", "declined", "cancelled"):
                at = "" if entry.step is None else f" at step {entry.step}"
                yield f"stop {entry.event}{at}" + (f": {entry.evidence}" if entry.evidence else "")
    if new.state not in _ROUTINE and (not old or old.state != new.state):
        yield f"{new.state}: {new.why}" if new.why else str(new.state)
