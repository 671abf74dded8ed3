import csv
import io
import json
import subprocess
import sys

import eventfiles as ev
import pytest

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card, Receipt


@pytest.fixture
def runs(tmp_path):
    ev.write(tmp_path / "runs" / "a", ev.curve("val/loss", [3, 1, 2, 2, 0.5], range(10, 60, 10)))
    (tmp_path / "runs" / "b").mkdir()
    (tmp_path / "runs" / "b" / "log.csv").write_text("epoch,val_acc\n1,0.5\n2,nan\n")
    (tmp_path / "empty").mkdir()
    return tmp_path / "runs"


def test_audit_json(audit, runs):
    document = audit(runs, "--patience", 2)
    a, b = document["runs"]
    assert (document["format"], document["problems"]) == (1, [])
    assert (a["name"], a["path"], a["points"], a["evaluations"]) == ("a", str(runs / "a"), 5, 5)
    assert (a["metric"], a["mode"], a["best"]) == ("val/loss", "min", {"step": 20, "value": 1})
    assert a["stop"] == {"step": 40, "reason": "no improvement in 2 evaluations"}
    assert (b["metric"], b["best"], b["stop"]) == ("val_acc", {"step": 1, "value": 0.5}, None)


def test_audit_table_names_the_best_and_the_stop(esmon, runs):
    status, out, _ = esmon("audit", runs, "--patience", 2)
    [row] = [line.split() for line in out.splitlines() if line.startswith("a ")]
    assert status == 0
    assert {"val/loss", "20", "40"} <= set(row)


def test_export_gives_every_point(esmon, runs):
    rows = list(csv.reader(io.StringIO(esmon("export", runs)[1])))
    assert rows[0] == ["run", "series", "step", "wall_time", "value", "current"]
    assert rows[1] == ["a", "val/loss", "10", str(ev.EPOCH + 10), "3.0", "1"]
    assert rows[6:] == [["b", "val_acc", "1", "", "0.5", "1"], ["b", "val_acc", "2", "", "NaN", "1"]]


def test_names_from_logs_stay_text(esmon, tmp_path):
    ev.write(tmp_path / "\x1b[2Jrun", ev.curve("=1+1,val_loss\x1b]0;x\x07", [1, 2]))
    exported, table = esmon("export", tmp_path)[1], esmon("audit", tmp_path)[1]
    assert "\x1b" not in exported + table
    assert list(csv.reader(io.StringIO(exported)))[1][1].startswith("'=1+1,")


def test_one_bad_file_does_not_take_the_other_runs_down(audit, runs):
    (runs / "c").mkdir()
    (runs / "c" / "events.out.tfevents.1").write_bytes(b"no event file " * 20)
    document = audit(runs)
    assert [run["name"] for run in document["runs"]] == ["a", "b"]
    assert [problem["path"] for problem in document["problems"]] == [
        str(runs / "c" / "events.out.tfevents.1")
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("audit nowhere", "nowhere: no such file"),
        ("nowhere", "nowhere: no such file"),
        ("audit empty", "no readable log in empty"),
        ("export empty", "no readable log in empty"),
        ("audit runs --metric val/los", "near names: val/loss"),
        ("runs --metric val/los", "near names: val/loss"),
        ("audit runs --patience 0", "patience"),
        ("audit runs --patience soon", "patience"),
        ("audit runs --min-delta -1", "min-delta"),
        ("audit runs --mode up", "--mode"),
        ("audit runs --nope", "--nope"),
        ("runs --poll 0", "poll"),
        ("audit", "PATH"),
        ("stop runs", "holds 2 runs"),
        ("stop empty", "no run here"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(esmon, runs, monkeypatch, line, cause):
    monkeypatch.chdir(runs.parent)
    status, _, err = esmon(*line.split())
    assert (status, len(err.splitlines())) == (2, 1)
    assert cause in err


def test_stop_asks_and_cancel_takes_it_back(esmon, runs):
    Mailbox(runs / "a").write_card(Card("mine"))
    assert esmon("stop", runs / "a", "--reason", "enough")[0] == 0
    request = json.loads((runs / "a" / "STOP").read_text())
    assert (request["attempt"], request["reason"], request["automatic"]) == ("mine", "enough", False)
    assert esmon("stop", runs / "a", "--cancel")[0] == 0
    assert not (runs / "a" / "STOP").exists()


def test_a_run_named_by_its_table_has_the_sentinel_of_its_folder(esmon, runs):
    esmon("stop", runs / "b" / "log.csv")
    assert (runs / "b" / "STOP").exists()


def test_an_unanswered_stop_has_status_1(esmon, runs):
    status, out, _ = esmon("stop", runs / "a", "--wait", "--timeout", 0)
    assert (status, "nobody listening" in out) == (1, True)


def test_stop_writes_nothing_into_a_run_that_has_ended(esmon, runs):
    Mailbox(runs / "a").write_receipt(Receipt(state="finished"))
    assert "already finished" in esmon("stop", runs / "a")[1]
    assert not (runs / "a" / "STOP").exists()


def test_auditing_imports_neither_torch_nor_the_dashboard(runs):
    code = "import sys; from esmon import cli; cli.run(sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", code, "audit", runs, "--json"], text=True
    ).split()
    assert "numpy" in modules
    assert not {"torch", "textual", "watchdog", "polars", "rich", "shtab"}.intersection(modules)
    assert not {"importlib.metadata", "esmon.cli.watch", "esmon.cli.training"}.intersection(modules)
