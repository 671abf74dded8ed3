import re

import numpy as np
import pytest
from tui.scenes import dashboard, logged, run, timed

from esmon.judge.verdict import Finding, Stop
from esmon.monitor.snapshot import State
from esmon.series import Series

pytestmark = pytest.mark.asyncio


def ranking(view):
    return [
        found.groups() for line in view.lines if (found := re.match(r" +\d+  [A-H] (\w+) +(\S+) @", line))
    ]


async def test_the_run_page_has_a_cursor_a_picker_and_scales_and_stays_on_its_run():
    norm = Series.of("grad/norm", [100, 700], [3, 4])
    async with dashboard(run("a", others=[norm]), run("b")) as view:
        await view.press("enter", "left", "left")
        await view.sees("step 600", "val/loss 0.5 ")
        view.monitor.send(run("a", others=[norm]), run("b", State.STOP_NOW))
        await view.press("b", "l")
        await view.sees("1 to stop", "a  ◔ waiting", "step 400", "val/loss 0.4 ", "   log")
        await view.pilot.click(offset=(21, 8))
        await view.sees("step 200", "val/loss 0.7 ")
        await view.press("v", "n", "o", "enter")
        await view.sees("grad/norm 4")
        await view.press("k")
        await view.sees("b  ■ stop now", "no grad/norm here")
        await view.press("escape")
        await view.sees("▸b")


async def test_an_open_run_stays_open_when_it_leaves_the_filtered_state():
    async with dashboard(run("a"), run("b")) as view:
        await view.press(*"/wait", "enter", "enter")
        view.monitor.send(run("a", State.HELD), run("b"))
        await view.sees("a  ◐ held")


async def test_comparing_ranks_at_equal_time_or_steps_with_the_hyperparameters_that_differ():
    def trial(name, values, pace, batch):
        return logged(timed(run(name, values=values), pace), hyperparameters={"batch": batch, "seed": 1})

    large, small = (
        trial("large", [0.9, 0.5, 0.3, 0.2], 2.0, 512),
        trial("small", np.linspace(1, 0.3, 8), 0.5, 32),
    )
    async with dashboard(large, small, trial("unmarked", [0.1], 1.0, 8)) as view:
        await view.press("space", "space", "c")
        await view.sees("BEST BY 6m 40s")
        assert ranking(view) == [("small", "0.3"), ("large", "0.5")]
        assert view.line("BEST OF ALL").split()[-1] == "batch"
        assert view.line("A large").split()[-1] == "512"
        await view.press("t")
        await view.sees("BEST BY 400")
        assert ranking(view) == [("large", "0.2"), ("small", "0.7")]
        await view.press("left")
        await view.sees("BEST BY 386")
        assert ranking(view) == [("large", "0.3"), ("small", "0.8")]


async def test_comparing_bears_a_run_that_blew_up_one_without_times_and_one_without_the_metric():
    runs = timed(run("good"), 1.0), run("blown", values=[1e17, *[np.nan] * 6]), run("other", metric="val/mse")
    async with dashboard(*runs) as view:
        await view.press("c")
        await view.sees("by step: not every log has times", "then NaN", "no val/loss in other", "0.5 ┤")
        assert ranking(view) == [("good", "0.4"), ("blown", "1e+17")]


async def test_a_comparison_says_when_it_leaves_runs_out():
    async with dashboard(*(run(f"r{n:03}") for n in range(120))) as view:
        await view.press("c")
        await view.sees("the first 100 of 120 runs")


async def test_a_narrow_table_cuts_no_step_short_and_a_refusal_is_told_once():
    refusal = "no validation metric"
    findings = (Finding("diverged", 123_456, "NaN"), Finding("no_validation", None, "Log one."))
    blown = run("a" * 30, State.DIVERGED, why="since step 123456", refusal=refusal, findings=findings)
    async with dashboard(blown, run("b", State.QUIET, stop=Stop(11_700, ""), values=[1] * 200)) as view:
        await view.sees("since 123k", "11.7k", "no_validation: Log one.")
        assert refusal not in view.text
