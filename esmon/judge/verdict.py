"""What judging a run concludes."""

from typing import NamedTuple

from esmon.settings import Mode

# Every finding's code, the most important first.
CODES = (
    "diverged",
    "stalled",
    "stuck",
    "lr_too_high",
    "disagreement",
    "overfitting",
    "schedule",
    "lr_too_low",
    "test_only",
    "no_validation",
    "underfitting",
    "still_improving",
    "not_restored",
)


class Declared(NamedTuple):
    """What a job says about itself."""

    metric: str | None = None
    mode: Mode | None = None
    planned_steps: int | None = None
    patience_from: int | None = None  # evaluations up to this step use up no patience
    # Each step at which it cut its rate, and the factors' product then.
    cuts: tuple[tuple[int, float], ...] = ()
    ended: bool = False  # some findings would be noise on a run that is still going
    restored: bool = False  # it handed back its best weights


class Metric(NamedTuple):
    name: str
    mode: Mode
    why: str  # a phrase: how it was picked


class Point(NamedTuple):
    step: int
    value: float


class Stop(NamedTuple):
    step: int
    reason: str


class Hold(NamedTuple):
    """A reason to wait although patience has run out."""

    name: str
    phrase: str


class Standing(NamedTuple):
    """Where the rule stands at the latest evaluation."""

    latest: Point
    best: Point | None  # of all evaluations so far; None while none is finite
    waited: int  # evaluations in a row without an improvement
    patience: int
    target: float | None  # what the next evaluation must reach to count as an improvement
    holds: tuple[Hold, ...] = ()


class Finding(NamedTuple):
    code: str
    step: int | None
    message: str  # the evidence, and what to do


class Verdict(NamedTuple):
    metric: Metric | None = None
    refusal: str | None = None  # why nothing is judged, when there is no metric
    evaluations: int = 0
    best: Point | None = None  # up to the first firing
    stop: Stop | None = None  # the first firing: what an audit reports
    due: Stop | None = None  # the rule holds now: what a live monitor acts on
    standing: Standing | None = None
    training_loss: str | None = None  # the names of the series that go with the metric
    validation_loss: str | None = None
    validation_score: str | None = None
    learning_rate: str | None = None
    findings: tuple[Finding, ...] = ()
