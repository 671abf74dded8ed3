"""Old logs, played back: each verdict is the one known at that moment. Nothing here writes."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, SupportsFloat

import numpy as np

from esmon.control.mailbox import Mail, Mailbox
from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.monitor.audit import check_metric, read
from esmon.monitor.orders import Orders
from esmon.monitor.past import Past
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.monitor.state import declared_by, describe
from esmon.series import Floats, Problem, Run
from esmon.settings import Override, Rule, rule_for

PLAY_SECONDS = 30  # for the longest run, until the user changes the speed
FRAME_SECONDS = 0.2
_FASTEST = 1024  # times the first speed, and as much slower


@dataclass(frozen=True, eq=False)
class Frame(Snapshot):
    """A snapshot, and where in the replay it stands."""

    position: float = 0.0  # seconds into the runs, all of which start together
    length: float = 1.0
    speed: float = 1.0  # of their seconds, in one of ours
    playing: bool = False
    timed: bool = True  # false where no log has times, and the position counts rows


class _Reel:
    """One run in the replay."""

    def __init__(self, run: Run, rule: Rule) -> None:
        self.mail = Mailbox(run.path).read()
        verdict = judge(run, rule, declared_by(self.mail))
        self.past, self._metric = Past(run, verdict), verdict.metric
        self.stretch = 1.0  # seconds of the replay for each of the run's own units
        self._shown: tuple[object, RunSnapshot] | None = None

    def times(self, name: str) -> Floats:
        return self.past.settled(name) * self.stretch

    def at(self, position: float, rule: Rule) -> RunSnapshot:
        own = position / self.stretch * (1 + 1e-14)  # so that a jump to a point lands on it
        has_ended = own > self.past.length * (1 + 1e-12)
        key = rule, has_ended, self.past.counts(own)
        if not self._shown or self._shown[0] != key:
            run = self.past.at(own)
            mail = self.mail if has_ended else self._mail_during(run)
            verdict = judge(run, rule, declared_by(mail, has_ended))
            judged = run.series.get(verdict.metric.name) if verdict.metric else None
            state, why = describe(verdict, mail, not has_ended, judged.doubt if judged else None)
            self._shown = key, RunSnapshot(run, rule, verdict, mail, not has_ended, state, why)
        return self._shown[1]

    def _mail_during(self, run: Run) -> Mail:
        """What the job had said by then. Requests are left out: the point is what this rule would do."""
        card, metric = self.mail.card, self._metric
        if not card:
            return Mail()
        judged = run.series.get(metric.name) if metric else None
        step = int(judged.steps[-1]) if judged else -1
        resumed = card.patience_from if card.patience_from is not None and card.patience_from < step else None
        cuts = tuple(cut for cut in card.cuts if cut[0] < step)
        return Mail(replace(card, stopping=False, patience_from=resumed, cuts=cuts))


class Replay:
    """Takes orders from any thread, and carries them out on the one that called `run`."""

    armed = False

    def __init__(self, paths: Sequence[Path], rule: Rule, overrides: tuple[Override, ...] = ()) -> None:
        self.rule, self._paths, self._overrides = rule, paths, overrides
        self._wake, self._closed = threading.Event(), threading.Event()
        self._orders = Orders(self._wake)
        self._reels: dict[str, _Reel] = {}
        self._frame = Frame(playing=True)

    def run(self, publish: Callable[[Snapshot], None]) -> None:
        self._load(publish)
        while not self._closed.is_set():
            began, before = time.monotonic(), self._frame
            publish(replace(before, runs=self._runs(self.rule)))
            self._wake.wait(FRAME_SECONDS if before.playing else None)
            self._wake.clear()
            self._orders.carry_out()
            if before.playing and self._frame.playing:
                self._move(self._frame.position + (time.monotonic() - began) * before.speed, playing=True)

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def use(self, rule: Rule) -> Future[None]:
        return self._orders.give(lambda: setattr(self, "rule", rule))

    def preview(self, rule: Rule) -> Future[tuple[RunSnapshot, ...]]:
        return self._orders.give(lambda: self._runs(rule))

    def play_or_pause(self) -> Future[None]:
        """From the start again, if it has reached the end."""

        def toggle() -> None:
            frame = self._frame
            self._move(frame.position if frame.position < frame.length else 0, not frame.playing)

        return self._orders.give(toggle)

    def hasten(self, factor: float) -> Future[None]:
        def change() -> None:
            first = self._frame.length / PLAY_SECONDS
            speed = min(max(self._frame.speed * factor, first / _FASTEST), first * _FASTEST)
            self._frame = replace(self._frame, speed=speed)

        return self._orders.give(change)

    def seek(self, share: float) -> Future[None]:
        return self._orders.give(lambda: self._move(share * self._frame.length))

    def step(self, name: str, forward: bool) -> Future[None]:
        """To the run's next evaluation, or the one before."""

        def move() -> None:
            reel = self._reels[name]
            judged = self._whole(reel).verdict.metric
            times = reel.times(
                judged.name if judged else max(reel.past.times, key=lambda n: len(reel.past.times[n]))
            )
            position = self._frame.position
            if forward:
                self._move(np.min(times[times > position], initial=self._frame.length))
            else:
                self._move(np.max(times[times < position], initial=0))

        return self._orders.give(move)

    def jump(self, name: str, to: Literal["best", "stop"]) -> Future[None]:
        """To the evaluation that an audit calls the run's best, or at which the rule first fires."""

        def move() -> None:
            reel = self._reels[name]
            whole = self._whole(reel)
            verdict = whole.verdict
            point = verdict.best if to == "best" else verdict.stop
            series = whole.run.series.get(
                verdict.metric.name if verdict.metric else verdict.training_loss or ""
            )
            if not point or not series:
                raise EsmonError(f"{name}: {'no best' if to == 'best' else 'the rule never fires'}")
            current = np.ones(len(series), bool) if series.superseded is None else ~series.superseded
            reached = reel.times(series.name)[current & (series.steps >= point.step)]
            self._move(np.min(reached, initial=self._frame.length))

        return self._orders.give(move)

    def _load(self, publish: Callable[[Snapshot], None]) -> None:
        library = read(self._paths, lambda done, total: publish(Snapshot(loading=(done, total))))
        check_metric(self.rule, library.runs.values())
        problems = library.problems
        for done, (name, run) in enumerate(library.runs.items()):
            if self._closed.is_set():
                return
            publish(Snapshot(loading=(done, len(library.runs))))
            self._reels[name] = reel = _Reel(run, rule_for(name, self.rule, self._overrides))
            problems += [Problem(*problem) for problem in reel.mail.problems]
        pasts = [reel.past for reel in self._reels.values()]
        timed, rows = (max((p.length for p in pasts if p.timed is kind), default=0) for kind in (True, False))
        for reel in self._reels.values():
            if timed and rows and not reel.past.timed:
                reel.stretch = timed / rows
        # A little more, in which the longest run has ended too.
        length = (timed or rows or 1) * 1.001
        self._frame = Frame(
            problems=tuple(problems),
            length=length,
            speed=length / PLAY_SECONDS,
            playing=True,
            timed=timed > 0,
        )

    def _move(self, position: SupportsFloat, playing: bool = False) -> None:
        length = self._frame.length
        position = min(max(float(position), 0), length)
        self._frame = replace(self._frame, position=position, playing=playing and position < length)

    def _whole(self, reel: _Reel) -> RunSnapshot:
        return reel.at(self._frame.length, rule_for(reel.past.run.name, self.rule, self._overrides))

    def _runs(self, rule: Rule) -> tuple[RunSnapshot, ...]:
        position = self._frame.position
        return tuple(
            reel.at(position, rule_for(name, rule, self._overrides)) for name, reel in self._reels.items()
        )
