"""The user's commands, run for real, by a monitor that the tests step."""

import os
from pathlib import Path

import eventfiles as ev
import pytest
from jobs import wait_for
from stage import is_running

from esmon.cli import config
from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card, Request
from esmon.monitor.live import Monitor
from esmon.monitor.live.hooks import Hooks
from esmon.settings import Rule

NOTE = 'echo "$ESMON_RUN $ESMON_FINDING" >> told'


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    return tmp_path / "runs"


def log(folder, *steps, name="val_loss"):
    """The best is at step 0."""
    ev.write(folder, [ev.scalar(name, step, 2 if step else 1) for step in steps])


def watching(runs, on_stop=None, on_finding=None, seconds=60, armed=True):
    hooks = Hooks(on_stop, on_finding, seconds)
    monitor = Monitor([runs], Rule(patience=2), armed, hooks=hooks)
    monitor.step()
    return monitor, hooks


def finish(monitor, hooks):
    monitor.step()
    hooks.close()
    return [problem.message for problem in monitor.step().problems]


def told():
    return Path("told").read_text().splitlines() if Path("told").exists() else []


def test_the_facts_come_as_text_in_variables_that_are_no_settings(runs):
    run = runs / "-rf $(touch pwned) `touch pwned`\n;"
    log(run, 0)
    Mailbox(run).write_card(Card("one", slurm_job="--user=root"))
    watch = watching(runs, on_stop="env | grep ^ESMON_ > told")
    log(run, 1, 2)
    assert finish(*watch) == []
    facts = dict(line.split("=", 1) for line in told() if "=" in line)
    assert facts["ESMON_RUN"] == "./-rf $(touch pwned) `touch pwned`?;"
    wanted = {"EVENT": "stop", "STEP": "2", "JUDGED": "val_loss", "BEST_VALUE": "1", "SLURM_JOB": ""}
    assert {name: facts[f"ESMON_{name}"] for name in wanted} == wanted
    assert not {f"ESMON_{name.upper()}" for name in (*vars(config.Rule()), "ascii")} & facts.keys()
    assert not Path("pwned").exists()


def test_a_finding_is_told_once_across_monitors_and_never_for_a_finished_run(runs):
    for name in ("old", "live"):
        log(runs / name, 0, name="test_loss")
    watches = [watching(runs, on_finding=NOTE) for _ in range(2)]
    log(runs / "live", 1, name="loss")
    for watch in watches:
        finish(*watch)
    later = watching(runs, on_finding=NOTE)
    log(runs / "live", 2, name="loss")
    finish(*later)
    assert told() == ["live test_only"]


def test_an_unarmed_monitor_tells_findings_but_writes_nothing_and_runs_no_stop_hook(runs):
    log(runs / "a", 0, name="test_loss")
    log(runs / "b", 0)
    watch = watching(runs, "echo stop >> told", NOTE, armed=False)
    log(runs / "a", 1, name="loss")
    log(runs / "b", 1, 2)
    finish(*watch)
    assert told() == ["a test_only"]
    assert len(os.listdir(runs / "a")) == len(os.listdir(runs / "b")) == 1


def test_only_a_request_known_to_be_for_the_running_job_runs_the_hook(runs):
    for name in ("stale", "by-hand"):
        log(runs / name, 0)
    Mailbox(runs / "stale").post(Request())
    watch = watching(runs, NOTE, armed=False)
    log(runs / "stale", 1)
    Mailbox(runs / "by-hand").post(Request())
    finish(*watch)
    assert told() == ["by-hand "]


def test_a_failure_is_a_problem_with_the_commands_last_words(runs):
    log(runs, 0)
    watch = watching(runs, "echo no such job >&2; exit 3")
    log(runs, 1, 2)
    assert finish(*watch) == ["--on-stop failed with status 3: no such job"]


def test_a_command_that_hangs_holds_up_no_stop_and_is_ended_with_its_children(runs):
    log(runs / "a", 0)
    log(runs / "b", 0)
    monitor, hooks = watching(runs, "sleep 600 & echo $! >> told; wait", seconds=1)
    for name in "ab":
        log(runs / name, 1, 2)
        monitor.step()
        assert (runs / name / "STOP").exists()
    assert finish(monitor, hooks) == ["--on-stop was ended after 1 s"] * 2
    wait_for(lambda: not any(is_running(int(pid)) for pid in told()), 60)
