import re
import threading
import time
from pathlib import Path

import pytest
from rich.cells import cell_len
from textual.events import MouseScrollDown
from tui.scenes import dashboard, logged, restored, run

from esmon.errors import EsmonError
from esmon.monitor.snapshot import State
from esmon.series import Problem
from esmon.tui.overview.table import RunTable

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
        await view.sees(f"{len(State)} runs", "1 to stop", "quiet")
        for line, state in zip(view.lines[2:], State, strict=False):
            assert re.match(rf".r\d\d +[^?\w] {state} +[▁-▇]+ ", line)


async def test_twenty_runs_and_a_problem_fit_at_80x24():
    async with dashboard(*TWENTY, problems=PROBLEMS) as view:
        await view.sees(*(r.run.name for r in TWENTY), "runs/bad0.csv: no header", "+4 more", "q quit")
        assert view.lines[1].split() == ["RUN", "STATE▾", "val/loss", "BEST", "@", "STEP", "PATIENCE", "WHY"]
        await view.press("p")
        await view.sees(*(str(problem.path) for problem in PROBLEMS), "auto-stop OFF")
        await view.press("escape")
        await view.loses("File problems")


async def test_the_chart_moves_as_the_terminal_is_resized():
    async with dashboard(*TWENTY, size=WIDE) as view:
        await view.sees("◆ best")
        assert view.region("#pane").x == view.region(RunTable).right
        await view.pilot.resize_terminal(80, 24)
        await view.until(lambda: "◆ best" not in view.text and "run19" in view.text)
        await view.pilot.resize_terminal(80, 40)
        await view.sees("◆ best", "run19")
        assert view.region("#pane").y == view.region(RunTable).bottom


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
            await view.press(key)
            await selects(view, name)
        await view.pilot.click(RunTable, offset=(30, 8))
        await selects(view, "run07")
        await view.sees("│ run07  ◔ waiting")
        view.app.post_message(MouseScrollDown(None, 5, 5, 0, 1, 0, False, False, False))
        await selects(view, "run08")


async def test_the_selection_stays_on_its_run_as_rows_move():
    async with dashboard(run("a"), run("b"), run("c")) as view:
        await selects(view, "a")
        await view.press("j")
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


def names(view):
    return [found[1] for line in view.lines[2:] if (found := re.match(r".(\w+) +\S \w+.* @ ", line))]


async def test_sorting_by_key_and_by_a_click_on_a_heading_keeps_the_selection():
    ages = {"a": 7200, "b": 1, "c": 200}
    runs = [run("a", values=[1, 0.5]), run("b", values=[0.2, 1, 1]), run("c", State.HELD, [0.3, 1])]
    async with dashboard(*(logged(r, modified=time.time() - ages[r.run.name]) for r in runs)) as view:
        await view.press("j")
        for key, order in [
            ("o", "abc"),
            ("o", "bca"),
            ("O", "acb"),
            ("o", "bca"),
            ("o", "bca"),
            ("o", "cab"),
        ]:
            await view.press(key)
            assert names(view) == list(order)
            await selects(view, "a")
        assert [line.split()[-1] for line in view.lines[2:5]] == ["3m", "2h", "now"]
        await view.click("RUN")
        await view.until(lambda: names(view) == list("abc"))


async def test_the_filter_finds_names_states_and_hyperparameters_which_are_read_off_the_screens_thread():
    readers = set()

    class Settings(dict):
        def keys(self):
            readers.add(threading.current_thread())
            return super().keys()

        def __iter__(self):
            return iter(self.keys())

    given = {"noisy": (0.1, "adam"), "small": (0.001, "sgd"), "tiny": (1e-4, "adamw")}
    runs = [
        logged(
            run(name, State.HELD if lr < 1e-3 else State.WAITING),
            hyperparameters=Settings({"optim.lr": lr, "optimizer": kind}),
        )
        for name, (lr, kind) in given.items()
    ]
    async with dashboard(*runs) as view:
        for query, found in [
            ("noisy", "noisy"),
            ("hel", "tiny"),
            ("lr<0.01", "tiny small"),
            ("lr=1e-3", "small"),
            ("optimizer=adam", "noisy"),
            ("adam !wait", "tiny"),
            ("zzz", ""),
        ]:
            await view.press("/", *("space" if key == " " else key for key in query), "enter")
            await view.until(lambda found=found: names(view) == found.split())
            assert f"/{query} {len(found.split())} of 3" in view.lines[-1]
            await view.press("escape")
        assert len(names(view)) == 3
    assert view.monitor.orders == []  # the "sy" of noisy stopped nothing
    assert readers
    assert threading.main_thread() not in readers


async def test_progress_shows_while_loading_with_the_rows_read_so_far():
    async with dashboard() as view:
        view.monitor.send(run("a"), loading=(300, 1000))
        await view.sees("reading ▰▰▰▱▱▱▱▱▱▱ 300/1,000", "▸a")


async def test_a_fault_in_drawing_one_run_hides_no_other_and_ends_nothing():
    class Broken(dict):
        def __getitem__(self, name):
            raise ZeroDivisionError("bug")

        get = __getitem__

    async with dashboard(logged(run("a"), series=Broken({"val/loss": None})), run("b"), armed=True) as view:
        await view.sees("ZeroDivisionError: bug", "watching goes on", " b ")
        await view.press("enter", "left")
        await view.sees("That did not work")
        await view.press("escape", "j")
        await view.sees("◆ best")
        assert view.app.return_code is None


async def test_ascii_mode_leaves_nothing_else_on_any_page_and_a_key_turns_it_off():
    async with dashboard(*(run(f"é实{s.name}", s) for s in State), size=WIDE, armed=True, ascii=True) as view:
        for keys, shown in [
            ([], "best 0.4"),
            (["enter"], "zoom"),
            (["q", "c"], "BEST OF"),
            (["?"], "STATES"),
        ]:
            await view.press(*keys)
            await view.sees(shown)
            assert view.text.isascii()
            assert "?" not in view.text.replace("???", "").replace("? help", "").replace("?  ", "")
            assert set(map(len, view.lines)) == {WIDE[0]}
        await view.press("?", "A")
        await view.sees("● auto-stop ON", "└")


@pytest.mark.parametrize("size", [(10, 3), (30, 8)])
async def test_every_page_and_dialog_bears_a_tiny_terminal(size):
    async with dashboard(run("a"), run("b"), size=size) as view:
        for key in [
            "s",
            "n",
            "a",
            "n",
            "r",
            "escape",
            "enter",
            "left",
            "i",
            "i",
            "v",
            "escape",
            "q",
            "c",
            "?",
            "?",
        ]:
            await view.press(key)
            assert "fault" not in view.text
        await view.pilot.resize_terminal(80, 24)
        await view.sees("BEST OF ALL")
        assert "did not work" not in view.text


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
            await view.press(key)
            await selects(view, name)
    assert len(asked) == 4 * 21


async def test_markup_and_escape_codes_stay_text():
    nasty = "[red]x[/]\x1b[2J"
    snapshot = run(nasty, metric=nasty, why=nasty)
    async with dashboard(
        snapshot, size=(200, 45), title=nasty, problems=[Problem(Path(nasty), nasty)]
    ) as view:
        # Once in the title, three times in the table, four in the chart, and twice in the problem.
        await view.until(lambda: view.text.count(r"[red]x[/]\x1b[2J") == 10)
        for keys, title in [
            ("p", "File problems"),
            ("ps", "Stop 1 run?"),
            ("nc", "BEST OF ALL"),
            ("v", "Series"),
        ]:
            await view.press(*keys)
            await view.sees(title, r"[red]x[/]\x1b[2J")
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
        await view.press("j")
        view.monitor.send(run("a"), run("b"))
        await selects(view, "a")
        await view.press("j")
        await selects(view, "b")
        assert "No runs" not in view.text


async def test_no_color_leaves_the_selection_and_the_switch_standing_out(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with dashboard(run("a", State.STOP_NOW), armed=True) as view:
        await view.sees("◆ best")
        cells = [s for strip in view.app.screen._compositor.render_strips() for s in strip if s.style]
        assert all(s.style.color is None or s.style.color.is_default for s in cells)
        assert "".join(s.text for s in cells if s.style.reverse).split() == ["●", "auto-stop", "ON", "a"]


async def test_only_the_lines_that_changed_are_painted(monkeypatch):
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
        assert (region.y, region.height) == (20, 1)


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
        await view.press(key)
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
