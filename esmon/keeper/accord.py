"""What the ranks have agreed: whether the job stops, and at what rate it runs."""

from collections.abc import Callable
from time import monotonic

from esmon.control.job import Job
from esmon.control.messages import Request
from esmon.keeper.ranks import Ranks

MEETING_SECONDS = 0.25  # what the ranks aim to leave between two meetings
MOST_STEPS_APART = 100  # bounds the delay when steps suddenly grow slow


class Accord:
    """Rank 0, which alone has a `job`, brings requests and cuts. Any rank may bring a signal."""

    def __init__(self, ranks: Ranks, job: Job | None, on_cut: Callable[[float], object] | None) -> None:
        self.request: Request | None = None
        self.interruption: BaseException | None = None
        self.lr_scale = 1.0
        self._ranks, self._job, self._on_cut, self._pace = ranks, job, on_cut, Pace()

    def is_due(self) -> bool:
        """Count a step, and return whether the ranks meet after it."""
        return self._ranks.size == 1 or self._pace.is_due()

    def meet(self, step: int, received: BaseException | None) -> None:
        """A collective. `received`: the signal that has reached this rank."""
        request, scale = None, self.lr_scale
        if job := self._job:
            if not job.should_stop(step) and self._on_cut:
                scale = job.lr_scale()
            request = job.request
        if self._ranks.size > 1:
            news = self._ranks.gather((request, scale, self._pace.proposal(), received))
            request, scale, apart, _ = news[0]
            received = next((heard for *_, heard in news if heard), None)
            self._pace.met(apart)
        self.request, self.interruption = request, received
        self.take_up(scale)

    def take_up(self, scale: float) -> None:
        if self._on_cut and scale != self.lr_scale:
            self.lr_scale = scale
            self._on_cut(scale)


class Pace:
    """Steps between meetings. Clocks differ, so rank 0 proposes a count and all count it down."""

    def __init__(self) -> None:
        self._apart, self._done, self._met = 1, 0, monotonic()

    def is_due(self) -> bool:
        self._done += 1
        return self._done >= self._apart

    def proposal(self) -> int:
        if not self._done:
            return self._apart
        fitting = int(self._done * MEETING_SECONDS / max(monotonic() - self._met, 1e-9))
        # At most doubled: the first steps only fill a device's queue, and look faster than they are.
        return max(1, min(fitting, 2 * self._apart, MOST_STEPS_APART))

    def met(self, apart: int) -> None:
        self._apart, self._done, self._met = apart, 0, monotonic()
