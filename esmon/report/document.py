"""An audit as JSON."""

import json
import math
from typing import Any

from esmon.judge.verdict import Point
from esmon.monitor.account import Account, Effort, Loss
from esmon.monitor.audit import Audit
from esmon.report import wording
from esmon.settings import Delta, Rule

FORMAT = 1


def as_json(audit: Audit, cost_per_hour: float | None = None) -> str:
    document = {
        "format": FORMAT,
        "runs": [_run(account, cost_per_hour) for account in audit.accounts],
        "problems": [{"path": str(problem.path), "message": problem.message} for problem in audit.problems],
        "totals": {
            "runs": len(audit.accounts),
            "stopped": audit.stopped,
            "spent": _effort(audit.spent, cost_per_hour),
            "saved": _effort(audit.saved, cost_per_hour),
            "improved_later": len(audit.regrets),
            "worst_gave_up": max(audit.regrets, default=0),
            "last_weights_worse": len(audit.last_losses),
        },
        "paths": [str(path) for path in audit.paths],
        "rule": _rule(audit.rule),
        "cost_per_hour": cost_per_hour,
        "command": wording.command(audit),
        "notes": list(wording.caveats(audit)),
    }
    return json.dumps(document, allow_nan=False)


def _run(account: Account, cost_per_hour: float | None) -> dict[str, Any]:
    verdict = account.verdict
    metric, standing = verdict.metric, verdict.standing
    scores = {name: _finite(value) for name, value in account.test.items()}
    return {
        "name": account.name,
        "path": account.path,
        "points": account.points,
        "metric": metric and metric.name,
        "mode": metric and metric.mode,
        "why": metric.why if metric else verdict.refusal,
        "evaluations": verdict.evaluations,
        "best": _point(verdict.best),
        "stop": verdict.stop and verdict.stop._asdict(),
        "holds": [hold._asdict() for hold in standing.holds] if standing else [],
        "findings": [finding._asdict() for finding in verdict.findings],
        "last": _point(standing.latest if standing else None),
        "last_loses": _loss(account.last_loses),
        "spent": _effort(account.spent, cost_per_hour),
        "saved": _effort(account.saved, cost_per_hour),
        "later_best": _point(account.later_best),
        "gave_up": _loss(account.gave_up),
        "test": {"step": account.test_step, "scores": scores} if scores else None,
        "l2": _finite(account.l2),
        "receipt": account.receipt and vars(account.receipt),
        "journal": [vars(entry) for entry in account.journal],
        "rule": _rule(account.rule),
        "files": account.files,
    }


def _rule(rule: Rule) -> dict[str, Any]:
    return {**vars(rule), "min_delta": str(rule.min_delta) if isinstance(rule.min_delta, Delta) else None}


def _point(point: Point | None) -> dict[str, Any] | None:
    return {"step": point.step, "value": _finite(point.value)} if point else None


def _loss(loss: Loss | None) -> dict[str, Any] | None:
    return {"amount": _finite(loss.amount), "share": loss.share} if loss else None


def _effort(effort: Effort, cost_per_hour: float | None) -> dict[str, Any]:
    cost = wording.cost(effort, cost_per_hour)
    return {"steps": effort.steps, "seconds": _finite(effort.seconds), "cost": _finite(cost)}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
