"""The training loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from esmon.keeper import Keeper
from esmon.train.batches import examples_in
from esmon.train.course import Course
from esmon.train.examiner import Examiner
from esmon.train.gauge import LossGauge
from esmon.train.last import Last
from esmon.train.learner import Learner

type OnEvaluation = Callable[[int, int, Mapping[str, float]], object]  # the epoch, the step and the scores


@dataclass(frozen=True)
class Loop:
    learner: Learner
    examiner: Examiner
    course: Course
    gauge: LossGauge
    last: Last
    keeper: Keeper
    bar: tqdm[Any]
    followed: str  # the score that a ReduceLROnPlateau is given
    on_evaluation: OnEvaluation | None

    def run(self) -> None:
        """Train until stopped or out of epochs, and save `last.pt`. A signal raises after that."""
        course, keeper, schedule = self.course, self.keeper, self.learner.schedule
        while not course.is_over and not keeper.should_stop(course.step):
            if course.owes_evaluation:
                self.gauge.round_off(course.step)
                self.last.renew(keeper, is_evaluated=False)
                schedule.after("evaluation", self._evaluate()[self.followed])
                self.last.renew(keeper, is_evaluated=True)
            elif batches := course.take():
                self._step(batches)
            else:
                schedule.after("epoch")

        self.last.save(keeper)
        keeper.leave_if_interrupted()
        # The rule has had its say on this run; a person may be cutting short its best stretch yet.
        if keeper.request and not keeper.request.automatic and course.step > course.evaluated_step:
            self._evaluate()
            keeper.leave_if_interrupted()

    def _step(self, batches: list[Any]) -> None:
        rate = self.learner.learning_rate
        loss = self.learner.step(*batches)
        if self.gauge.add(self.course.step, loss, sum(map(examples_in, batches)), rate):
            self.last.renew(self.keeper, is_evaluated=False)
        self.gauge.deliver(self.keeper.log)
        self.bar.update()

    def _evaluate(self) -> dict[str, float]:
        course, keeper, distance = self.course, self.keeper, self.learner.distance
        self.gauge.deliver(keeper.log, wait=True)
        scores = self.examiner.score(course.validation, "val")
        keeper.evaluated(course.step, scores | (distance.figures() if distance else {}))
        course.evaluated_step = course.step
        if (best := keeper.best) and not self.bar.disable:
            standing = f"{best.metric} {scores[best.metric]:.4g}, best {best.value:.4g}"
            self.bar.set_postfix_str(standing, refresh=False)
        if self.on_evaluation:
            self.on_evaluation(course.epochs_begun, course.step, scores)
        return scores
