"""Input past a limit is refused quickly, in bounded memory, and the other runs carry on."""

import json
import os
import resource
import subprocess
import sys

import eventfiles as ev

from esmon.logs.discovery import DEEPEST
from esmon.logs.follow import MOST_SERIES


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))


def test_each_refusal_names_its_cause_and_spares_the_good_runs(tmp_path):
    def file(name):
        (tmp_path / name).parent.mkdir(parents=True)
        return tmp_path / name

    for number in range(40):
        ev.write(tmp_path / f"good{number}", ev.curve("val_loss", [2, 1]))
    file("claim/events.out.tfevents.1").write_bytes(ev.record(ev.version()) + ev.header(9 << 30) + b"x" * 99)
    os.mkfifo(file("pipe/log.csv"))
    with file("line/log.csv").open("w") as table:
        table.write("step,loss\n" + "1,2\n" * 5 + "3" * (17 << 20))
    file("series/log.csv").write_text(
        "step,tag,value\n" + "".join(f"1,t{n},1\n" for n in range(MOST_SERIES + 1))
    )
    file("nested/log.jsonl").write_text(
        '{"step": 1, "loss": 2}\n' * 2 + '{"a":' * 99_999 + "1" + "}" * 99_999 + "\n"
    )
    ev.write(tmp_path.joinpath("deep", *"d" * DEEPEST), ev.curve("loss", [1]))

    command = [sys.executable, "-m", "esmon", "audit", tmp_path, "--json"]
    document = json.loads(subprocess.check_output(command, preexec_fn=capped, timeout=120))
    messages = {
        problem["path"].removeprefix(f"{tmp_path}/").split("/")[0]: problem["message"]
        for problem in document["problems"]
    }
    causes = {
        "claim": "the limit is 1 GiB",
        "pipe": "not a plain file",
        "line": "is over 16 MB",
        "series": "over 100,000 series",
        "nested": "over 32 levels deep",
        "deep": "over 64 folders deep",
    }
    assert {name: cause in messages[name] for name, cause in causes.items()} == dict.fromkeys(causes, True)
    assert sum(run["best"] == {"step": 1, "value": 1} for run in document["runs"]) == 40
