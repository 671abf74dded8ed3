"""Snapshots made by hand, and a dashboard to show them on."""

import asyncio
import queue
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from textual.geometry import Region

from esmon.control.mailbox import Mail
from esmon.control.messages import Receipt
from esmon.judge.verdict import Metric, Point, Standing, Verdict
from esmon.monitor.snapshot import RunSnapshot, Snapshot, State
from esmon.series import Run, Series
from esmon.settings import Rule
from esmon.tui.app import Dashboard

RULE = Rule(patience=5)
VALLEY = [1.0, 0.7, 0.5, 0.4, 0.45, 0.5, 0.55]


def run(
    name, state=State.WAITING, values=VALLEY, why="", metric="val/loss", mode="min", others=(), **verdict
):
    """A run evaluated every 100 steps."""
    judged = Series.of(metric, np.arange(1, len(values) + 1) * 100, values)
    points = [Point(int(step), float(value)) for step, value in zip(judged.steps, values, strict=True)]
    best = (min if mode == "min" else max)(
        (p for p in points if np.isfinite(p.value)), key=lambda p: p.value, default=None
    )
    waited = len(points) - 1 - (points.index(best) if best else -1)
    verdict = {
        "metric": Metric(metric, mode, "asked for"),
        "standing": Standing(points[-1], best, waited, RULE.patience, None),
        "validation_loss": metric if mode == "min" else None,
        **verdict,
    }
    log = Run(name, Path(name), {series.name: series for series in (judged, *others)}, len(values))
    alive = list(State).index(state) <= list(State).index(State.UNJUDGED)
    return RunSnapshot(log, RULE, Verdict(**verdict), Mail(), alive, state, why)


def restored(name, step, last_step, **receipt):
    receipt = Receipt(state="stopped", metric="val/loss", restored_step=step, last_step=last_step, **receipt)
    return replace(run(name, State.RESTORED), mail=Mail(receipt=receipt))


class ScriptedMonitor:
    """Publishes, or raises, whatever it is sent."""

    rule = RULE

    def __init__(self, armed=False):
        self.armed = armed
        self.script = queue.Queue()
        self.returned = False

    def send(self, *runs, problems=()):
        self.script.put(Snapshot(runs, tuple(problems), self.armed))

    def run(self, publish):
        while item := self.script.get():
            if isinstance(item, Exception):
                raise item
            publish(item)
            self.script.task_done()
        self.returned = True

    def close(self):
        self.script.put(None)


class View:
    """What a user would see and do."""

    def __init__(self, pilot, monitor):
        self.pilot, self.app, self.monitor = pilot, pilot.app, monitor

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def line(self, part):
        return next(line for line in self.lines if part in line)

    def region(self, widget) -> Region:
        return self.app.screen.query_one(widget).region

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.01)

    async def sees(self, *parts):
        await self.until(lambda: all(part in self.text for part in parts))


@asynccontextmanager
async def dashboard(*runs, size=(80, 24), armed=False, problems=(), title="runs/sweep"):
    monitor = ScriptedMonitor(armed)
    if runs or problems:
        monitor.send(*runs, problems=problems)
    async with Dashboard(monitor, title=title).run_test(size=size) as pilot:
        yield View(pilot, monitor)
