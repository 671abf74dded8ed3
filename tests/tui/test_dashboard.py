import re
from pathlib import Path

import pytest
from rich.cells import cell_len
from textual.events import MouseScrollDown
from tui.scenes import dashboard, restored, run

from esmon.errors import EsmonError
from esmon.monitor.snapshot import State
from esmon.series import Problem
from esmon.tui.run_chart import RunChart
from esmon.tui.table import RunTable

pytestmark = pytest.mark.asyncio
WIDE = (160, 45)
TWENTY = [run(f"run{n:02}") for n in range(20)]
PROBLEMS = [Problem(Path(f"runs/bad{n}.csv"), "no header") for n in range(5)]


async def selects(view, name):
    await view.until(lambda: any(line.startswith(f"▸{name} ") for line in view.lines))


async def test_one_run_at_80x24_shows_its_curve_its_patience_and_then_the_restore():
    async with dashboard(run("a", values=[1, 0.5, 0.6]), armed=True) as view:
        await view.sees("1 run · 1 live", "▰▱▱▱▱ 1/5", "◆ best 0.5 @ 200", "└")
        view.monitor.send(run("a"))
        await view.sees("▰▰▰▱▱ 3/5", "◆ best 0.4 @ 400")
        view.monitor.send(restored("a", 400, last_step=700))
        await view.sees("stopped @ 700", "1 restored")
        assert "✓ restored" in view.line("▸a")
        assert "step 400" in view.line("▸a")


@pytest.mark.parametrize(("armed", "switch"), [(True, "● auto-stop ON"), (False, "○ auto-stop OFF")])
@pytest.mark.parametrize("width", [24, 80])
async def test_the_auto_stop_switch_is_never_crowded_out(armed, switch, width):
    async with dashboard(armed=armed, size=(width, 24), title="long/" * 40) as view:
        await view.sees(switch)
        view.monitor.send(*(run(state.name, state) for state in State))
        await view.sees("STATE", switch)


async def test_runs_are_sorted_by_urgency_with_a_glyph_and_a_word():
    async with dashboard(*(run(f"r{n:02}", state) for n, state in enumerate(reversed(State)))) as view:
        await view.sees("13 runs · 8 live · 1 to stop", "quiet")
        for line, state in zip(view.lines[2:], State, strict=False):
            assert re.match(rf".r\d\d +\S {state} +[▁-▇]+ ", line)


async def test_twenty_runs_and_a_problem_fit_at_80x24():
    async with dashboard(*TWENTY, problems=PROBLEMS) as view:
        await view.sees(*(r.run.name for r in TWENTY), "runs/bad0.csv: no header", "+4 more", "q quit")
        assert view.lines[1].split() == ["RUN", "STATE", "val/loss", "BEST", "@", "STEP", "PATIENCE", "WHY"]
        await view.pilot.press("p")
        await view.sees(*(str(problem.path) for problem in PROBLEMS), "auto-stop OFF")
        await view.pilot.press("escape")
        await view.sees("run19")


async def test_the_chart_moves_as_the_terminal_is_resized():
    async with dashboard(*TWENTY, size=WIDE) as view:
        await view.sees("◆ best")
        assert view.region(RunChart).x == view.region(RunTable).right
        await view.pilot.resize_terminal(80, 24)
        await view.until(lambda: "◆ best" not in view.text and "run19" in view.text)
        await view.pilot.resize_terminal(80, 40)
        await view.sees("◆ best", "run19")
        assert view.region(RunChart).y == view.region(RunTable).bottom


async def test_keys_and_the_mouse_select_the_run_that_is_charted():
    async with dashboard(*TWENTY, size=WIDE) as view:
        await selects(view, "run00")
        for key, name in [
            ("j", "run01"),
            ("down", "run02"),
            ("k", "run01"),
            ("up", "run00"),
            ("up", "run00"),
        ]:
            await view.pilot.press(key)
            await selects(view, name)
        await view.pilot.click(RunTable, offset=(30, 8))
        await selects(view, "run07")
        await view.sees("│ run07  ◔ waiting")
        view.app.post_message(MouseScrollDown(None, 5, 5, 0, 1, 0, False, False, False))
        await selects(view, "run08")


async def test_the_selection_stays_on_its_run_as_rows_move():
    async with dashboard(run("a"), run("b"), run("c")) as view:
        await selects(view, "a")
        await view.pilot.press("j")
        view.monitor.send(run("a"), run("b", State.FINISHED), run("c", State.STOP_NOW))
        await view.sees("1 to stop")
        assert [line[:2] for line in view.lines[2:5]] == [" c", " a", "▸b"]
        view.monitor.send(run("a"))
        await selects(view, "a")


async def test_a_run_that_nobody_picked_does_not_drag_the_view_from_the_urgent_ones():
    async with dashboard(run("a", State.QUIET)) as view:
        await selects(view, "a")
        view.monitor.send(run("a", State.QUIET), *(run(f"b{n:02}") for n in range(50)))
        await selects(view, "b00")


async def test_ten_thousand_runs_scroll_and_only_those_in_view_are_read():
    asked = set()

    class Spy(dict):
        def __getitem__(self, name):
            asked.add(id(self))
            return super().__getitem__(name)

    runs = [run(f"r{n:04}", values=[1.0]) for n in range(10_000)]
    for each in runs:
        object.__setattr__(each.run, "series", Spy(each.run.series))
    async with dashboard(*runs) as view:
        await view.sees("10,000 runs", "r0020")
        for key, name in [("pagedown", "r0021"), ("end", "r9999"), ("pageup", "r9978"), ("home", "r0000")]:
            await view.pilot.press(key)
            await selects(view, name)
    assert len(asked) == 4 * 21


async def test_markup_and_escape_codes_stay_text():
    nasty = "[red]x[/]\x1b[2J"
    snapshot = run(nasty, metric=nasty, why=nasty)
    async with dashboard(
        snapshot, size=(200, 45), title=nasty, problems=[Problem(Path(nasty), nasty)]
    ) as view:
        # Once in the title, three times each in the table and the chart, and twice in the problem.
        await view.until(lambda: view.text.count(r"[red]x[/]\x1b[2J") == 9)
        await view.pilot.press("p")
        await view.sees("File problems")
        assert view.text.count(r"[red]x[/]\x1b[2J") == 3
        assert "\x1b" not in view.text


async def test_long_and_wide_names_keep_their_ends_and_the_columns():
    async with dashboard(run("实验" * 30 + "/seed1"), run("sweep/" + "x" * 90 + "/seed2")) as view:
        await view.sees("/seed1", "/seed2")
        assert len({cell_len(view.line(end).partition("3/5")[0]) for end in ("/seed1", "/seed2")}) == 1


async def test_an_empty_folder_says_what_will_appear_and_then_shows_it():
    async with dashboard() as view:
        await view.sees("Reading runs/sweep…")
        view.monitor.send(problems=PROBLEMS[:1])
        await view.sees("No runs yet", "Watching runs/sweep", "esmon demo", "bad0.csv")
        await view.pilot.press("j")
        view.monitor.send(run("a"), run("b"))
        await selects(view, "a")
        await view.pilot.press("j")
        await selects(view, "b")
        assert "No runs" not in view.text


async def test_no_color_leaves_the_selection_and_the_switch_standing_out(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with dashboard(run("a", State.STOP_NOW), armed=True) as view:
        await view.sees("◆ best")
        cells = [s for strip in view.app.screen._compositor.render_strips() for s in strip if s.style]
        assert all(s.style.color is None or s.style.color.is_default for s in cells)
        assert "".join(s.text for s in cells if s.style.reverse).split() == ["●", "auto-stop", "ON", "a"]


async def test_only_the_cells_that_changed_are_painted(monkeypatch):
    async with dashboard(*TWENTY) as view:
        await view.sees("run19")
        painted = []
        refresh = RunTable.refresh
        monkeypatch.setattr(
            RunTable, "refresh", lambda self, *a, **k: painted.append(a) or refresh(self, *a, **k)
        )
        view.monitor.send(*(run(r.run.name) for r in TWENTY[:-1]), run("run19", why="news"))
        await view.sees("news")
        ((region,),) = painted
        assert (region.y, region.height, region.x) == (20, 1, view.line("news").index("news"))


async def test_the_monitor_never_waits_for_the_screen_which_then_shows_the_newest():
    async with dashboard(run("first")) as view:
        await view.sees("first")
        for n in range(500):
            view.monitor.send(run(f"n{n}"))
        view.monitor.script.join()  # blocks the screen's thread until all of them are published
        await view.sees("n499")


@pytest.mark.parametrize("key", ["q", "ctrl+c"])
async def test_quitting_closes_the_monitor_and_waits_for_it(key):
    async with dashboard(run("a")) as view:
        await view.sees("1 run")
        await view.pilot.press(key)
    assert view.monitor.returned
    assert view.app.return_code == 0


@pytest.mark.parametrize(
    ("ending", "code", "said"),
    [
        (KeyError("bug"), 1, "KeyError: 'bug'\nesmon is no longer watching"),
        (EsmonError("no metric [x]"), 2, "esmon: no metric [x]"),
        (None, 0, "esmon is no longer watching"),
    ],
)
async def test_the_dashboard_ends_when_its_monitor_does(ending, code, said, capfd):
    async with dashboard(run("a"), armed=True) as view:
        await view.sees("1 run")
        view.monitor.script.put(ending)
        await view.until(lambda: view.app.return_code is not None)
    assert view.app.return_code == code
    assert said in capfd.readouterr().err
