import shlex
from pathlib import Path

import pytest

from esmon.cli import commands
from esmon.cli.dashboard import plain_command
from esmon.settings import Rule


def parsed(line):
    return vars(commands.parse(shlex.split(line))[1])


def paths(text):
    return [Path(name) for name in text.split()]


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("a", {"paths": paths("a"), "auto_stop": False, "test_is_validation": None}),
        ("--plain a --patience 3 b --ascii c", {"paths": paths("a b c"), "patience": "3", "plain": True}),
        ("a -- --auto-stop -- -h", {"paths": paths("a --auto-stop -- -h"), "auto_stop": False}),
        ("-- audit", {"paths": paths("audit")}),
        ("- -1 [1]", {"paths": paths("- -1 [1]")}),
        ("a --min_delta=1 --auto_stop", {"min_delta": "1", "auto_stop": True}),
        ("a --metric -val_loss --on-stop=--a_b=c", {"metric": "-val_loss", "on_stop": "--a_b=c"}),
        ("a --auto-stop=False --plain=yes", {"auto_stop": False, "plain": True}),
        ("a --test-is-validation=false", {"test_is_validation": False}),
        ("audit a --fail-on x b --fail-on=y", {"paths": paths("a b"), "fail_on": ["x", "y"]}),
        ("train a --drop-at 1 --drop-at 2 --epochs 1e3", {"drop_at": [1, 2], "epochs": 1000}),
        (f"train a --seed {2**62 - 1}", {"seed": 2**62 - 1}),
        ("run a python job.py --grace 2", {"command": ["python", "job.py"], "grace": 2}),
        ("run -- a job", {"logdir": Path("a"), "command": ["job"]}),
    ],
)
def test_a_command_line_means_what_it_says(line, meaning):
    given = parsed(line)
    assert {name: given[name] for name in meaning} == meaning


@pytest.mark.parametrize("job", ["job --help --version -h -- more --grace=1 --a_b ''", "-- x --", "-x"])
def test_a_jobs_command_passes_through_untouched(job):
    given = parsed(f"run logs --grace 2 -- {job}")
    assert (given["logdir"], given["grace"], given["command"]) == (Path("logs"), 2, shlex.split(job))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (". --patiense 3", "no option --patiense; did you mean --patience?"),
        (". --auto", "no option --auto;"),
        (". --on-stop a --on_stop b", "--on-stop is given twice"),
        (". --auto-stop --auto-stop=false", "--auto-stop is given twice"),
        (". --auto-stop=maybe", "--auto-stop must be true or false"),
        (". --auto-stop false", "false: no such file"),
        ("stop . --reason --cancel", "--reason needs a value"),
        (". --poll", "--poll needs a value"),
        (". --poll=--", "--poll needs a value"),
        (". --poll soon", "--poll: must be a number of seconds above 0"),
        ("stop . --timeout nan", "--timeout: must be a number of seconds from 0"),
        ("train a --epochs 2.5", "--epochs: must be a whole number"),
        ("train a --lr -1e-3", "--lr: must be a number from 0"),
        ("train a b", "unrecognized arguments: b"),
        ("run a --", "no command to run"),
    ],
)
def test_a_mistake_is_one_line_with_status_2(esmon, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = esmon(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and err.startswith(f"esmon: {message}")


def test_the_command_that_outlives_the_terminal_replaces_flags_however_they_were_spelt():
    command = plain_command(
        ["a_b", "--lr_factor", "0.1", "--auto_stop", "--plain=no"], Rule(lr_factor=0.1), Rule()
    )
    assert command == "nohup esmon a_b --lr-factor=0.5 --auto-stop --plain &"
