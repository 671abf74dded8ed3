"""An audit as JSON."""

import json
from typing import Any

from esmon.monitor.snapshot import RunSnapshot, Snapshot

FORMAT = 1


def as_json(snapshot: Snapshot) -> str:
    document = {
        "format": FORMAT,
        "runs": [_run(run) for run in snapshot.runs],
        "problems": [
            {"path": str(problem.path), "message": problem.message} for problem in snapshot.problems
        ],
    }
    return json.dumps(document, allow_nan=False)


def _run(snapshot: RunSnapshot) -> dict[str, Any]:
    run, verdict = snapshot.run, snapshot.verdict
    metric = verdict.metric
    return {
        "name": run.name,
        "path": str(run.path),
        "points": run.points,
        "metric": metric and metric.name,
        "mode": metric and metric.mode,
        "why": metric.why if metric else verdict.refusal,
        "evaluations": verdict.evaluations,
        "best": verdict.best and vars(verdict.best),
        "stop": verdict.stop and vars(verdict.stop),
        "findings": [vars(finding) for finding in verdict.findings],
    }
