"""Which of a run's series is which, and which one to judge."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from esmon.judge.flags import all_of, any_of
from esmon.judge.verdict import Declared, Metric
from esmon.series import WALL_CLOCK, Run, Series
from esmon.settings import Rule
from esmon.vocabulary import EVALUATION_ONLY, PARTIAL, PER_BATCH, Role, Split, role_of, words_of


class Refusal(Exception):
    """Why a run has nothing that may be judged."""


class Cast(NamedTuple):
    """The series that play each part in a run."""

    training_loss: str | None
    validation_loss: str | None
    validation_score: str | None
    learning_rate: str | None


class Roles:
    """The roles of one run's series: from their names, and from the company they keep."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._rankings: dict[Split, list[str]] = {}
        self.of = {name: role for name in run.series if (role := role_of(name)).kind != "other"}
        for name, role in self.of.items():
            if role.split == "val" and _has_marked_twin(name, self.of):
                self.of[name] = role._replace(split="train")
        self._training_loss = self._plainest("loss", "train", None)
        self._learning_rate = self._plainest("lr", "train", None)
        for name, role in self.of.items():
            if role.split is None and role.kind == "score" and self._is_held_out(name, role):
                self.of[name] = role._replace(split="val")

    def cast(self, metric: Metric | None) -> Cast:
        """The judged metric plays its own part; its companions come from its own split."""
        role = self.of.get(metric.name, Role()) if metric else Role()
        held_out = self._ranked("test" if role.split == "test" else "val")
        loss = next((name for name in held_out if self.of[name].kind == "loss"), None)
        score = next((name for name in held_out if self.of[name].kind == "score"), None)
        if metric and role.kind != "loss":
            score = metric.name
        elif metric and role.split in ("val", "test"):
            loss = metric.name
        return Cast(self._training_loss, loss, score, self._learning_rate)

    def metric(self, rule: Rule, declared: Declared) -> Metric:
        if rule.metric:
            name, why = find_series(self._run, rule.metric), "asked for"
            if name is None:
                raise Refusal(no_such_series(rule.metric, list(self._run.series)))
        elif declared.metric:
            if declared.metric not in self._run.series:
                raise Refusal(f"no {declared.metric} logged yet")
            name, why = declared.metric, "the job declares it"
        elif self._run.planned_metric:
            declared = Declared(self._run.planned_metric, self._run.planned_mode)
            name, why = self._run.planned_metric, "the job picks its best by it"
        else:
            name, why = self._default(rule.test_is_validation)
        if role_of(name).split == "test" and not rule.test_is_validation:
            raise Refusal(_not_by_test(name))
        mode = rule.mode or (declared.mode if name == declared.metric else None) or role_of(name).mode
        if mode is None:
            raise Refusal(f"cannot tell whether {name} should fall or rise; give --mode min or --mode max")
        if rule.mode and not rule.metric and rule.mode != (declared.mode or role_of(name).mode or rule.mode):
            raise Refusal(f"--mode {rule.mode} goes against {name}; name the series you mean with --metric")
        return Metric(name, mode, why)

    def _default(self, test_is_validation: bool) -> tuple[str, str]:
        ranked, source = self._ranked("val"), "validation"
        # A job that has just started afresh will log again what it logged before.
        ranked = ranked or self._rank("val", with_superseded=True)
        if not ranked and (tests := self._ranked("test")):
            if not test_is_validation:
                raise Refusal(_not_by_test(tests[0]))
            ranked, source = tests, "test"
        if not ranked:
            raise Refusal("no validation metric; name a series with --metric")

        first = self.of[ranked[0]]
        rivals = [name for name in ranked if _are_rivals(first, self.of[name])]
        if rivals:
            losses = [n for n in ranked if self.of[n].kind == "loss" and not self.of[n].qualifiers]
            if not losses:
                raise Refusal(f"{ranked[0]} and {rivals[0]} have an equal claim; choose with --metric")
            ranked = losses
        kind = self.of[ranked[0]].kind
        others = sum(self.of[name].kind == kind for name in ranked) > 1
        return ranked[0], f"the {'main ' if others else ''}{source} {kind}"

    def _ranked(self, split: Split) -> list[str]:
        """The split's series that could be judged, the fittest first."""
        if split not in self._rankings:
            self._rankings[split] = self._rank(split)
        return self._rankings[split]

    def _rank(self, split: Split, with_superseded: bool = False) -> list[str]:
        names = [name for name, role in self.of.items() if role.split == split and _is_whole_figure(role)]
        logged = self._run.series
        found = {name: logged[name] if with_superseded else logged[name].current for name in names}
        found = {name: series for name, series in found.items() if _is_plausible(series, self.of[name])}
        longest = max(map(len, found.values()), default=0)

        def fitness(name: str) -> tuple[object, ...]:
            role, series = self.of[name], found[name]
            is_summary = len(series) == 1 and longest > 2
            is_lopsided = bool(role.score and not role.score.headline)
            is_useless = _is_flat(series, role) or is_summary
            plainness = (is_lopsided, bool(role.qualifiers), role.kind == "loss", len(role.qualifiers))
            return is_useless, *plainness, role.preference, -len(series), len(name), name

        return sorted(found, key=fitness)

    def _plainest(self, kind: str, *splits: Split | None) -> str | None:
        def plainness(name: str) -> tuple[int, int, str]:
            return sum(word not in PER_BATCH for word in self.of[name].qualifiers), len(name), name

        names = [n for n, r in self.of.items() if r.kind == kind and r.split in splits and r.mode != "max"]
        if len(names) < 2:
            return next(iter(names), None)
        fewest = sorted(names, key=lambda name: (len(self.of[name].qualifiers), len(name)))[:4]
        fewest.sort(key=plainness)
        return next((name for name in fewest if len(self._run.series[name].current) > 1), fewest[0])

    def _is_held_out(self, name: str, role: Role) -> bool:
        """Whether a score with no split in its name is shown to be a validation score."""
        if any(role_of(n).split == "val" and r.word == role.word for n, r in self.of.items()):
            return False  # `acc` beside `val_acc`
        if role.word in EVALUATION_ONLY and "@" not in name:
            return True
        if not self._training_loss:
            return False
        series, loss = self._run.series[name], self._run.series[self._training_loss]

        # Training's figures are marked, and this one goes with the validation loss (fastai, Ultralytics).
        names = list(self.of)
        earlier = names if "metrics" in words_of(name) else names[: names.index(name)]
        if self.of[self._training_loss].split == "train" and any(
            self.of[other].split == "val"
            and self.of[other].kind == "loss"
            and np.array_equal(self._run.series[other].current.steps, series.current.steps)
            for other in earlier
        ):
            return True

        # Training's figures are all logged at once, and this one is not among them (mmengine, detectron2).
        if "data_time" in self._run.series:
            shared = min(len(series), len(loss))
            return not np.array_equal(series.steps[:shared], loss.steps[:shared])
        return bool(
            self._learning_rate
            and series.clock == loss.clock != WALL_CLOCK
            and np.array_equal(loss.moments, self._run.series[self._learning_rate].moments)
            and not np.isin(series.moments, loss.moments).any()
        )


def find_series(run: Run, wanted: str) -> str | None:
    if wanted in run.series:
        return wanted
    folded = wanted.casefold()
    alike = [name for name in run.series if name.casefold() == folded]
    # A table's series take its name in front once a second log joins the run.
    alike = alike or [name for name in run.series if name.casefold().endswith("/" + folded)]
    return alike[0] if len(alike) == 1 else None


def no_such_series(wanted: str, names: list[str]) -> str:
    import difflib  # only a slip needs it

    near = difflib.get_close_matches(wanted, names, n=4, cutoff=0.5)
    return f"no series {wanted!r}; {'near names' if near else 'there are'}: {', '.join(near or names[:8])}"


def _not_by_test(name: str) -> str:
    return f"{name} is a test metric, and stopping by it would bias it; --test-is-validation allows that"


def _has_marked_twin(name: str, names: Container[str]) -> bool:
    """`eval_log/loss` beside `eval_log/val_loss`: the file's name does not speak for its columns."""
    folder, _, tag = name.rpartition("/")
    return bool(folder) and (f"{folder}/val_{tag}" in names or f"{folder}/eval_{tag}" in names)


def _is_whole_figure(role: Role) -> bool:
    return role.kind != "lr" and not any(word in PARTIAL + PER_BATCH for word in role.qualifiers)


def _is_flat(series: Series, role: Role) -> bool:
    values = series.values
    if len(values) > 1 and values[-1] == values[0] and all_of(values == values[0]):
        return True
    # A regression compiled with metrics=["accuracy"] logs noise just above zero.
    return role.word in ("acc", "accuracy") and len(values) > 2 and all_of(values < 0.02)


def _is_plausible(series: Series, role: Role) -> bool:
    if not len(series) or series.per_batch:
        return False
    return not (role.score and role.score.bounded and any_of((series.values < 0) | (series.values > 100)))


def _are_rivals(one: Role, other: Role) -> bool:
    """The same figure for two classes, heads or data sets: neither speaks for the run."""
    same_shape = one.word == other.word and len(one.qualifiers) == len(other.qualifiers)
    return same_shape and one.qualifiers != other.qualifiers
