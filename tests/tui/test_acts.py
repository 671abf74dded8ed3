import shlex
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import pytest
from textual.events import Paste
from tui.scenes import LISTENING, RULE, SHELL, dashboard, restored, run

from esmon.cli.dashboard import parse_rule, plain_command
from esmon.control.mailbox import Mail
from esmon.control.messages import Card, Receipt, Request
from esmon.errors import EsmonError
from esmon.judge.verdict import Stop
from esmon.monitor.snapshot import State
from esmon.settings import Delta, Rule
from esmon.tui.dialogs.rule import typed

in_loop = pytest.mark.asyncio
DUE = replace(run("due", State.STOP_NOW, due=Stop(700, "")), mail=LISTENING)
COMMAND = "nohup esmon runs --patience=5 --auto-stop --plain &"


@in_loop
async def test_a_stop_needs_a_yes_and_is_for_the_run_that_was_shown_though_rows_move():
    async with dashboard(DUE, run("b")) as view:
        await view.press("s", "enter", "space")
        await view.sees("Stop 1 run?", "the job on node7 is listening; it restores step 400 (val/loss 0.4)")
        await view.press("n")
        view.app.post_message(Paste("sy"))
        await view.press("s")
        assert view.monitor.orders == []
        view.monitor.send(replace(DUE, state=State.IMPROVING), run("b", State.STOP_NOW))
        await view.sees("due  ● improving")
        await view.press("y")
        await view.sees("due: asked")
        assert view.monitor.orders == [("stop", "due")]


@in_loop
async def test_stopping_many_says_who_would_hear_and_what_each_would_keep():
    runs = [
        run("bare"),
        replace(run("loop"), mail=Mail(Card())),
        replace(run("other"), mail=Mail(Card(metric="val/f1"))),
        replace(run("silent", State.QUIET), mail=LISTENING),
        restored("ended", 400, 700),
    ]
    async with dashboard(*runs, size=(120, 30)) as view:
        await view.press("*", "s")
        await view.sees("Stop 4 runs?", "nobody is listening", "has shown no sign of life")
        await view.sees("listening; it may restore nothing", "its own best by val/f1")
        await view.click("y stop")
        await view.sees("4 runs: asked")
        assert [name for _, name in view.monitor.orders] == ["bare", "loop", "other", "silent"]


@in_loop
async def test_a_job_that_was_interrupted_can_be_stopped_before_it_is_resumed():
    mail = replace(LISTENING, receipt=Receipt(state="interrupted"))
    async with dashboard(replace(run("a", State.INTERRUPTED), mail=mail)) as view:
        await view.press("s")
        await view.sees("Stop 1 run?", "the job will stop if it is resumed")
        await view.press("y")
        assert view.monitor.orders == [("stop", "a")]


@in_loop
async def test_an_order_that_fails_stays_on_screen_until_dismissed():
    async with dashboard(run("a"), run("b")) as view:
        view.monitor.answers["a"] = EsmonError("a/STOP could not be written")
        await view.press("*", "s", "y")
        await view.sees("That did not work", "a/STOP could not be written", "1 run: asked")
        await view.press("j", "s")
        assert "could not be written" in view.text
        await view.press("escape")
        await view.loses("could not be written")


@in_loop
@pytest.mark.parametrize("fails", [False, True])
async def test_quitting_waits_for_a_confirmed_stop_and_stays_if_it_failed(fails):
    async with dashboard(run("a")) as view:
        outcome = Future()
        view.monitor.stop = lambda name: outcome
        await view.press("s", "y", "q")
        await view.sees("waiting for orders")
        if fails:
            outcome.set_exception(EsmonError("disk full"))
            await view.sees("disk full")
        else:
            outcome.set_result("asked")
        await view.until(lambda: view.app.return_code == (None if fails else 0))


@in_loop
async def test_each_stage_of_a_stop_shows_and_a_request_can_be_taken_back():
    asked = replace(run("a", State.REQUESTED), mail=replace(LISTENING, request=Request()))
    async with dashboard(asked) as view:
        await view.sees("✓ requested → ○ seen by the job → ○ restored", "u undo")
        await view.press("u")
        await view.sees("a: taken back")
        view.monitor.send(replace(asked, state=State.SEEN, mail=Mail(Card(stopping=True))))
        await view.sees("✓ requested → ✓ seen by the job → ○ restored")


@in_loop
async def test_arming_previews_what_would_stop_and_disarming_asks_nothing():
    quiet = run("old", State.QUIET, due=Stop(700, ""))
    async with dashboard(DUE, replace(run("spared", State.STOP_NOW), exempt=True), quiet) as view:
        await view.press("a")
        await view.sees("1 run would stop now", "restores step 400", "1 quiet run too: old")
        await view.sees("ends with this terminal", COMMAND, "1 exempt here")
        assert view.monitor.orders == []
        await view.press("y")
        await view.sees("● auto-stop ON")
        await view.press("a")
        await view.sees("○ auto-stop OFF")
        assert view.monitor.orders == [("arm", True), ("arm", False)]


@in_loop
async def test_nothing_is_armed_before_the_preview_of_every_run_is_on_screen():
    async with dashboard(run("a")) as view:
        view.monitor.send(run("a"), loading=(1, 2))
        await view.sees("reading")
        await view.press("a", "y")
        await view.sees("Still reading")
        answer = Future()
        view.monitor.preview = lambda rule: answer
        view.monitor.send(run("a"), DUE)
        await view.sees("Judging")
        await view.press("y")
        assert view.monitor.orders == []
        answer.set_result((DUE,))
        await view.sees("1 run would stop now")


@in_loop
async def test_lifting_an_exemption_asks_first_if_that_stops_the_run():
    async with dashboard(DUE, armed=True) as view:
        await view.press("x")
        await view.sees("due  ■ stop now  exempt from auto-stop")
        await view.press("x")
        await view.sees("Without the exemption")
        assert view.monitor.orders == [("exempt", "due", True)]
        await view.press("y")
        assert view.monitor.orders[1:] == [("exempt", "due", False)]


@in_loop
async def test_quitting_while_armed_asks_and_leaves_the_command_in_the_terminal():
    async with dashboard(run("a"), armed=True) as view:
        await view.press("q")
        await view.sees("ends with this terminal", COMMAND)
        await view.press("c", "n")
        assert (view.app.return_code, view.app.clipboard) == (None, COMMAND)
        await view.press("ctrl+c", "ctrl+c")
    assert view.app.return_code == 0
    assert COMMAND in view.app.return_value


@in_loop
async def test_editing_the_rule_shows_the_changes_then_applies_and_saves():
    saved = []
    shell = replace(SHELL, save=lambda rule: saved.append(rule) or Path("esmon.toml"))
    new = Rule(patience=3, min_delta=Delta(0.01, relative=True))
    async with dashboard(run("a"), run("b"), shell=shell) as view:
        view.monitor.answers[new] = run("a", State.STOP_NOW, stop=Stop(700, "")), run("b")
        await view.press("r", "left", "left", "down", "1", "x", "enter")
        await view.sees("min-delta must be", "'1x'")
        await view.press("backspace", "%")
        await view.sees("1 OF 2 VERDICTS WOULD CHANGE", "◔ waiting → ■ stop now", "never → 700")
        assert view.monitor.orders == []
        await view.press("ctrl+s")
        await view.sees("saved in esmon.toml")
        assert (view.monitor.orders, saved) == ([("use", new)], [new])


@in_loop
async def test_what_a_run_does_meanwhile_is_not_shown_as_the_work_of_an_edit():
    async with dashboard(run("a")) as view:
        view.monitor.runs = (run("a", State.REQUESTED),)  # the screen has yet to hear of it
        await view.press("r", "right")
        await view.sees("No verdict would change")


@in_loop
async def test_a_new_rule_that_would_stop_jobs_at_once_needs_a_yes():
    async with dashboard(run("due"), armed=True) as view:
        view.monitor.answers[Rule(patience=4)] = (DUE,)
        await view.press("r", "left", "enter", "enter")
        await view.sees("1 run would stop now")
        assert view.monitor.orders == []
        await view.press("y")
        assert view.monitor.orders == [("use", Rule(patience=4))]


def test_the_editor_gives_back_every_setting_that_it_was_handed():
    rule = Rule("a b", "max", 7, Delta(0.002, True), 3, True, None, "cut-lr", 0.3, 1 / 3000)
    assert parse_rule(typed(rule)) == rule


@pytest.mark.parametrize(
    ("given", "rule", "expected"),
    [
        (
            "'my runs' --patience 5 --on-stop 'echo $X' --ascii",
            RULE,
            "'my runs' --patience 5 --on-stop 'echo $X'",
        ),
        (
            "watch 'my runs' --patience 5 --auto-stop --poll 2",
            Rule(patience=3),
            "watch 'my runs' --poll 2 --patience=3",
        ),
        ("--patience=5 'my runs'", Rule("a;b"), "'my runs' '--metric=a;b' --patience=auto"),
        ("'my runs'", replace(RULE, test_is_validation=True), "'my runs' --test-is-validation=true"),
    ],
)
def test_the_command_that_outlives_the_terminal_has_the_present_rule_and_the_other_flags(
    given, rule, expected
):
    command = plain_command(shlex.split(given), RULE, rule)
    assert command == f"nohup esmon {expected} --auto-stop --plain &"
