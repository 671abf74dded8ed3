"""What a run's curves show, whatever the rule decides."""

from collections.abc import Iterator

import numpy as np

from esmon.judge.curves import Curve
from esmon.judge.divergence import Divergence
from esmon.judge.evidence import Evidence
from esmon.judge.training import training
from esmon.judge.turns import jitter, stuck, turns
from esmon.judge.verdict import CODES, Finding

STILL_GAINING, PAST_BEST = 0.005, 0.01
STALLED_SECONDS, STALLED_PACES = 300, 10


def findings(evidence: Evidence, divergence: Divergence | None, fired: int | None) -> list[Finding]:
    """`fired` is the evaluation at which the rule first fired."""
    judged, found = evidence.judged, []
    if divergence:
        found.append(_diverged(divergence, judged))
    else:
        found += [*turns(evidence), *training(evidence), *(stuck(judged) if judged else ())]
        if judged and fired is not None and (schedule := evidence.schedule) and schedule.has_more[fired]:
            message = (
                f"The rule fired before the decay was over ({schedule.phrase(fired)}). Scores often gain "
                "as the rate decays: let the schedule finish, or plan a shorter one."
            )
            if not any(finding.code == "overfitting" for finding in found) or judged.losses.argmin() > fired:
                found.append(Finding("schedule", int(judged.steps[fired]), message))
    if judged and evidence.declared.ended:
        found += _ending(evidence, judged, bool(divergence))
    return found


def in_order(found: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(found, key=lambda finding: CODES.index(finding.code)))


def stalled(silent_seconds: float, pace_seconds: float, step: int | None) -> Finding | None:
    """For a job that was alive and has not ended. `pace_seconds` is its longest usual gap between writes."""
    if not pace_seconds > 0 or silent_seconds < max(STALLED_SECONDS, STALLED_PACES * pace_seconds):
        return None
    return Finding(
        "stalled",
        step,
        f"Nothing logged for {silent_seconds / 60:.0f} minutes, against a usual gap of {pace_seconds:.3g} s. "
        "Check whether the job has hung, died or been requeued.",
    )


def _diverged(divergence: Divergence, judged: Curve | None) -> Finding:
    size = f" ({divergence.value:.3g})" if np.isfinite(divergence.value) else ""
    best = int(judged.losses.argmin()) if judged else 0
    keep = (
        f" The best {judged.name} was {judged.at(best)}." if judged and judged.losses[best] < np.inf else ""
    )
    advice = "Lower the learning rate, clip gradients, or look for bad input."
    return Finding("diverged", divergence.onset, f"{divergence}{size}.{keep} {advice}")


def _ending(evidence: Evidence, judged: Curve, diverged: bool) -> Iterator[Finding]:
    levels, best, count = judged.levels, int(judged.losses.argmin()), len(judged)
    if judged.losses[best] == np.inf:
        return
    if judged.losses[-1] == np.inf or levels[-1] - levels[best] > PAST_BEST:
        if not evidence.declared.restored:
            yield Finding(
                "not_restored",
                int(judged.steps[best]),
                f"{judged.name} ended on {judged.at(-1)}; its best was {judged.at(best)}, and no receipt "
                "shows a restore. Use that step's checkpoint, not the last.",
            )
    elif count >= 3 and count - best <= max(2, count // 20) and not diverged:
        then = max(0, count - 1 - max(3, count // 10))
        gain = levels[: then + 1].min() - levels[-1]
        if gain > STILL_GAINING and gain > jitter(judged) and not evidence.is_annealed:
            yield Finding(
                "still_improving",
                int(judged.steps[-1]),
                f"{judged.name} went from {judged.at(then)} to {judged.at(-1)}, where the log ends. "
                "Train for longer.",
            )
