"""Snapshots made by hand, and a dashboard to show them on."""

import asyncio
import queue
import time
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from textual.events import Key
from textual.geometry import Region

from esmon.cli.dashboard import parse_rule
from esmon.control.mailbox import Mail
from esmon.control.messages import Card, Receipt
from esmon.judge.verdict import Metric, Point, Standing, Verdict
from esmon.monitor.snapshot import RunSnapshot, Snapshot, State
from esmon.series import WALL_CLOCK, Run, Series
from esmon.settings import Rule
from esmon.tui.acts import LiveActs
from esmon.tui.app import Dashboard
from esmon.tui.desk import Shell

RULE = Rule(patience=5)
SHELL = Shell(
    parse_rule, command=lambda rule: f"nohup esmon runs --patience={rule.patience} --auto-stop --plain &"
)
LISTENING = Mail(Card(host="node7", metric="val/loss", mode="min"))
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
    alive = list(State).index(state) <= list(State).index(State.UNJUDGED) and state not in (
        State.DEAD,
        State.FAILED,
    )
    return RunSnapshot(log, RULE, Verdict(**verdict), Mail(), alive, state, why)


def restored(name, step, last_step, **receipt):
    receipt = Receipt(state="stopped", metric="val/loss", restored_step=step, last_step=last_step, **receipt)
    return replace(run(name, State.RESTORED), mail=Mail(receipt=receipt))


def logged(snapshot, **changes):
    """The same, with changes to its log."""
    return replace(snapshot, run=replace(snapshot.run, **changes))


def timed(snapshot, seconds_a_step):
    series = {
        name: replace(each, times=1e9 + each.steps * seconds_a_step, clock=WALL_CLOCK)
        for name, each in snapshot.run.series.items()
    }
    return logged(snapshot, series=series)


class ScriptedMonitor:
    """Publishes, or raises, whatever it is sent. It notes each order, and answers from `answers`."""

    rule = RULE

    def __init__(self, armed=False):
        self.armed = armed
        self.script = queue.Queue()
        self.returned = False
        self.runs, self.orders, self.answers = (), [], {}

    def send(self, *runs, problems=(), loading=None):
        self.runs = runs
        self.script.put(Snapshot(runs, tuple(problems), self.armed, loading))

    def arm(self, armed):
        self.armed = armed
        self.send(*self.runs)
        return self._order(None, "arm", armed)

    def use(self, rule):
        self.rule = rule
        return self._order(None, "use", rule)

    def preview(self, rule):
        return self._answer(self.answers.get(rule, self.runs))

    def exempt(self, name, exempt):
        self.send(*(replace(each, exempt=exempt) if each.run.name == name else each for each in self.runs))
        return self._order(None, "exempt", name, exempt)

    def stop(self, name):
        return self._order(self.answers.get(name, "asked"), "stop", name)

    def cancel(self, name):
        return self._order("taken back", "cancel", name)

    def _order(self, answer, *order):
        self.orders.append(order)
        return self._answer(answer)

    def _answer(self, answer):
        outcome = Future()
        (outcome.set_exception if isinstance(answer, Exception) else outcome.set_result)(answer)
        return outcome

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

    async def press(self, *keys):
        """All at once, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))
        await self.pilot.pause(0)

    async def click(self, part):
        line = self.line(part)
        await self.pilot.click(offset=(line.index(part), self.lines.index(line)))

    async def loses(self, part):
        await self.until(lambda: part not in self.text)

    async def sees(self, *parts):
        await self.until(lambda: all(part in self.text for part in parts))


@asynccontextmanager
async def dashboard(
    *runs, size=(80, 24), armed=False, problems=(), title="runs/sweep", shell=SHELL, ascii=False
):
    monitor = ScriptedMonitor(armed)
    if runs or problems:
        monitor.send(*runs, problems=problems)
    app = Dashboard(monitor, lambda desk: LiveActs(desk, monitor, shell), title, ascii)
    async with app.run_test(size=size) as pilot:
        view = View(pilot, monitor)
        await view.until(lambda: len(app.snapshot.runs) == len(runs))
        yield view
