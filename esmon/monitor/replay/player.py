"""Old logs, played back: each verdict is the one known at that moment. Nothing here writes."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, SupportsFloat

import numpy as np

from esmon.logs.library import Library
from esmon.monitor.audit import check_metric
from esmon.monitor.orders import Orders
from esmon.monitor.replay.reel import Reel
from esmon.monitor.snapshot import RunSnapshot, Snapshot
from esmon.series import Problem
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


class Replay:
    """Takes orders from any thread, and carries them out on the one that called `run`."""

    armed = False

    def __init__(self, paths: Sequence[Path], rule: Rule, overrides: tuple[Override, ...] = ()) -> None:
        self.rule, self._paths, self._overrides = rule, paths, overrides
        self._orders = Orders()
        self._reels: dict[str, Reel] = {}
        self._frame = Frame(playing=True)

    def run(self, publish: Callable[[Snapshot], None]) -> None:
        self._load(publish)
        while not self._orders.closed.is_set():
            began, before = time.monotonic(), self._frame
            publish(replace(before, runs=self._runs(self.rule)))
            self._orders.wake.wait(FRAME_SECONDS if before.playing else None)
            self._orders.wake.clear()
            self._orders.carry_out()
            if before.playing and self._frame.playing:
                self._move(self._frame.position + (time.monotonic() - began) * before.speed, playing=True)

    def close(self) -> None:
        self._orders.close()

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
            times = self._reels[name].evaluations(self._rule_of(name))
            position = self._frame.position
            if forward:
                self._move(np.min(times[times > position], initial=self._frame.length))
            else:
                self._move(np.max(times[times < position], initial=0))

        return self._orders.give(move)

    def jump(self, name: str, to: Literal["best", "stop"]) -> Future[None]:
        return self._orders.give(lambda: self._move(self._reels[name].position_of(to, self._rule_of(name))))

    def _load(self, publish: Callable[[Snapshot], None]) -> None:
        library = Library.read(self._paths, lambda done, total: publish(Snapshot(loading=(done, total))))
        check_metric(self.rule, library.runs.values())
        problems = library.problems
        for done, (name, run) in enumerate(library.runs.items()):
            if self._orders.closed.is_set():
                return
            publish(Snapshot(loading=(done, len(library.runs))))
            self._reels[name] = reel = Reel(run, self._rule_of(name))
            problems += [Problem(*problem) for problem in reel.mail.problems]
        pasts = [reel.past for reel in self._reels.values()]
        seconds = max((past.length for past in pasts if past.timed), default=0)
        rows = max((past.length for past in pasts if not past.timed), default=0)
        for reel in self._reels.values():
            if seconds and rows and not reel.past.timed:
                reel.stretch = seconds / rows
        length = (seconds or rows or 1) * 1.001  # a little more, in which the longest run has ended too
        self._frame = replace(
            self._frame,
            problems=tuple(problems),
            length=length,
            speed=length / PLAY_SECONDS,
            timed=seconds > 0,
        )

    def _move(self, position: SupportsFloat, playing: bool = False) -> None:
        length = self._frame.length
        position = min(max(float(position), 0), length)
        self._frame = replace(self._frame, position=position, playing=playing and position < length)

    def _rule_of(self, name: str, rule: Rule | None = None) -> Rule:
        return rule_for(name, rule or self.rule, self._overrides)

    def _runs(self, rule: Rule) -> tuple[RunSnapshot, ...]:
        position = self._frame.position
        return tuple(reel.at(position, self._rule_of(name, rule)) for name, reel in self._reels.items())
