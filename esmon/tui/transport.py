"""The keys and the clock of a replay. It has no way to reach a job."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from rich.segment import Segment

from esmon.monitor.replay import Frame, Replay
from esmon.monitor.snapshot import RunSnapshot
from esmon.report.text import duration
from esmon.tui.acts import Acts
from esmon.tui.desk import Desk, Shell
from esmon.tui.keys import Key, pressing
from esmon.tui.line import Line, gap, meter, text
from esmon.tui.look import SELECTED, THIRD

METER = 8


class Transport(Acts):
    come_first = True

    def __init__(self, desk: Desk, replay: Replay, shell: Shell) -> None:
        super().__init__(desk, replay, shell)
        self._replay = replay

    def keys(self, targets: list[RunSnapshot]) -> list[Key]:
        replay, frame = self._replay, self.desk.snapshot

        def key(names: str, order: Callable[[], Future[None]], does: str, hint: str = "") -> Key:
            return Key(names, lambda: self.desk.expect(order()), does, hint)

        playing = isinstance(frame, Frame) and frame.playing
        keys = [key("space", replay.play_or_pause, "play or pause", "pause" if playing else "play")]
        for run in targets[:1]:
            name, does = run.run.name, "step by an evaluation"
            keys += [
                key(",", partial(replay.step, name, False), does, "step"),
                key(".", partial(replay.step, name, True), does, "step"),
                key("b", partial(replay.jump, name, "best"), "jump to the run's best", "best"),
                key("s", partial(replay.jump, name, "stop"), "jump to where the rule fires", "stop"),
            ]
        return [
            *keys,
            key("<", partial(replay.hasten, 0.5), "slower or faster", "speed"),
            key(">", partial(replay.hasten, 2), "slower or faster", "speed"),
            key("[", partial(replay.seek, 0), "jump to the start or the end"),
            key("]", partial(replay.seek, 1), "jump to the start or the end"),
            *super().keys(targets),
        ]

    def corner(self) -> Line:
        frame = self.desk.snapshot
        if not isinstance(frame, Frame):
            return [Segment(" replay ", THIRD + SELECTED)]
        share = frame.position / frame.length
        speed = f"×{frame.speed:,.0f}" if frame.speed >= 10 else f"×{frame.speed:.2g}"
        where = f"{duration(frame.position)} {speed}" if frame.timed else f"{share:.0%}"
        label = Segment(f" {'▶' if frame.playing else '‖'} replay ", pressing("space", THIRD + SELECTED))
        return [gap(1), *text(where), gap(1), *meter(share, METER, THIRD), gap(1), label]
