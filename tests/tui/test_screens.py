"""Each screen as plain text, against tests/tui/screens. UPDATE_SCREENS=1 writes those files anew."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tui.scenes import LISTENING, SHELL, ScriptedMonitor, View, dashboard, logged, restored, run, timed

from esmon.control.messages import Entry
from esmon.judge.verdict import Finding, Stop
from esmon.monitor.replay import Frame
from esmon.monitor.snapshot import State
from esmon.series import Problem, Series
from esmon.settings import Rule
from esmon.tui.app import Dashboard
from esmon.tui.transport import Transport

pytestmark = [pytest.mark.asyncio, pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=str)]
SCREENS = Path(__file__).parent / "screens"
WALK = {  # each screen, the keys that lead to it from the one before, and a part of it that comes last
    "overview": ([], "BEST @ STEP"),
    "run": (["enter", "left", "left"], "│ step"),
    "details": (["i"], "lr 0."),
    "series": (["i", "v"], "chart it"),
    "compare": (["escape", "escape", "space", "space", "space", "c"], "BEST OF ALL"),
    "stop": (["escape", "s"], "Stop 3 runs?"),
    "arm": (["n", "escape", "g", "a"], "would stop now"),
    "rule": (["n", "r", "left", "left"], "WOULD CHANGE"),
    "help": (["escape", "?"], "Help"),
    "problems": (["?", "p"], "File problems"),
    "quit": (["p", "a", None, "y", "q"], "auto-stop ON"),
}


def trial(n, state, **verdict):
    """The lower its number, the sooner it overfits."""
    steps = np.arange(1, 21)
    falling = np.round(0.2 + 2 / (1 + steps / (1 + n / 4)), 4)
    losses = falling + np.maximum(steps - 15 - n, 0) * 0.06
    others = {"train/loss": falling * 0.8, "val/accuracy": 1 - losses / 3, "train/lr": 0.1 / steps}
    roles = {"training_loss": "train/loss", "validation_score": "val/accuracy", "learning_rate": "train/lr"}
    series = [Series.of(name, steps * 100, values) for name, values in others.items()]
    made = timed(run(f"trial{n:02}", state, losses, "a reason", others=series, **roles, **verdict), 1 + n / 4)
    settings = {"lr": 0.1 / (n + 1), "batch": 32 * (n + 1), "seed": 0}
    return replace(logged(made, hyperparameters=settings, modified=time.time() - 3600 * n), mail=LISTENING)


def sweep():
    found = (Finding("overfitting", 1600, "Validation loss has turned upward. Keep the best checkpoint."),)
    first = trial(0, State.STOP_NOW, stop=Stop(2000, ""), due=Stop(2000, ""), findings=found)
    standing = first.verdict.standing._replace(target=first.verdict.standing.best.value - 0.02)
    mail = replace(LISTENING, journal=(Entry("started", who="node7:41", step=0),))
    first = replace(
        logged(first, restarts=(600,)), verdict=first.verdict._replace(standing=standing), mail=mail
    )
    rest = [trial(n, State.WAITING if n < 5 else State.IMPROVING) for n in range(1, 18)]
    return first, *rest, run("trial18", State.DIVERGED, [2, 1, np.nan]), restored("trial19", 400, 700)


async def matches(view, name, size, last_part):
    path = SCREENS / f"{name}-{size[0]}x{size[1]}.txt"

    def screen():
        return "".join(f"{line.rstrip()}\n" for line in view.lines)

    await view.sees(last_part)
    if os.environ.get("UPDATE_SCREENS"):
        await view.pilot.pause(1)
        path.write_text(screen(), "utf-8")
    with suppress(AssertionError):
        await view.until(lambda: screen() == path.read_text("utf-8"))
    assert screen() == path.read_text("utf-8")


async def test_each_screen_of_a_watch(size):
    first, _, *others = runs = sweep()
    async with dashboard(*runs, size=size, problems=[Problem(Path("runs/old.csv"), "no header")]) as view:
        view.monitor.answers[Rule(patience=3)] = first, trial(1, State.STOP_NOW, stop=Stop(1900, "")), *others
        for name, (keys, last_part) in WALK.items():
            for key in keys:
                await (view.press(key) if key else view.sees("would stop now"))
            await matches(view, name, size, last_part)


async def test_the_empty_screen_and_the_ascii_one(size):
    async with dashboard(size=size) as view:
        view.monitor.send()
        await matches(view, "empty", size, "No runs yet")
        view.monitor.send(*sweep()[:4])
        await view.press("A")
        await matches(view, "ascii", size, "* best")


async def test_the_replay_screen(size):
    source = ScriptedMonitor()
    source.play_or_pause = source.step = source.jump = source.hasten = source.seek = pytest.fail
    source.script.put(
        Frame(
            tuple(logged(each, modified=None) for each in sweep()[:4]), position=2000, length=5000, speed=160
        )
    )
    async with Dashboard(source, lambda desk: Transport(desk, source, SHELL), "runs/sweep").run_test(
        size=size
    ) as pilot:
        await matches(View(pilot, source), "replay", size, "◆ best")
