"""`esmon audit`: what it answers beyond the verdict."""

import json
import shlex
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Entry, Receipt, encode
from esmon.judge.verdict import CODES
from esmon.report import progress

SAMPLES = Path(__file__).parents[2] / "sample_logs"
LOSSES = [1.0, 0.5, 0.6, 0.7, 0.4, 0.8]


def write(folder, **columns):
    folder.mkdir(parents=True, exist_ok=True)
    rows = [columns, *zip(*columns.values(), strict=True)]
    (folder / "metrics.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder


@pytest.fixture
def run(tmp_path):
    """An hour for each evaluation, and one night in a queue before the last."""
    hours = [1, 2, 3, 4, 5, 30]
    return write(
        tmp_path / "run",
        step=range(100, 700, 100),
        wall_time=[1.7e9 + 3600 * hour for hour in hours],
        val_loss=LOSSES,
        test_loss=[1.1, 0.65, 0.3, 0.75, 0.5, 0.9],
        lr=[0.1, 0.15, 0.1, 0.1, 0.1, 0.1],
    )


def test_it_says_what_stopping_saves_and_gives_up(audit, run):
    document = audit(run, "--patience", 2, "--cost-per-hour", 30)
    [found] = document["runs"]
    assert (found["best"], found["stop"]["step"]) == ({"step": 200, "value": 0.5}, 400)
    assert found["saved"] == document["totals"]["saved"] == {"steps": 200, "seconds": 7200, "cost": 60}
    assert found["last_loses"] == pytest.approx({"amount": 0.3, "share": 0.375})
    assert found["later_best"] == {"step": 500, "value": 0.4}
    assert found["gave_up"] == pytest.approx({"amount": 0.1, "share": 0.2})
    assert found["l2"] == pytest.approx(1 / (100 * 0.1 + 100 * 0.15))
    assert found["files"] == [str(run / "metrics.csv")]


def test_test_scores_are_those_of_the_best_validation_step_not_the_test_sets_own_best(audit, run):
    assert audit(run, "--patience", 2)["runs"][0]["test"] == {"step": 200, "scores": {"test_loss": 0.65}}


def test_the_text_has_the_same_answers_and_the_caveats(esmon, run):
    status, out, _ = esmon("audit", run, "--patience", 2, "--cost-per-hour", 30)
    assert status == 0
    for part in (
        "200 of 600 steps (33%), 2h 0m, worth 60.00",
        "0.4 at step 500",
        "optimistic",
        "rough guide",
    ):
        assert part in out


def test_its_own_command_repeats_it(audit, run):
    first = audit(run, "--patience", 2, "--min-delta", "0.1%", "--warmup", 1, "--test-is-validation")
    assert audit(*shlex.split(first["command"])[2:]) == first


def test_it_tells_what_really_happened(audit, esmon, run):
    Mailbox(run).note(Entry("requested", step=400, evidence="it overfits"))
    (run / ".esmon/receipt.json").write_bytes(
        encode(Receipt(state="stopped", restored_step=500, test={"acc": 0.9}))
    )
    [found] = audit(run)["runs"]
    assert [entry["event"] for entry in found["journal"]] == ["requested"]
    assert found["test"] == {"step": 500, "scores": {"acc": 0.9}}
    assert "not_restored" not in [finding["code"] for finding in found["findings"]]
    assert "requested at step 400" in esmon("audit", run)[1]


def test_fail_on_sets_the_exit_status_and_still_reports(esmon, run):
    status, out, err = esmon("audit", run, "--json", "--fail-on", "diverged,not_restored")
    assert (status, err, len(json.loads(out)["runs"])) == (1, "esmon: run: not_restored\n", 1)
    assert esmon("audit", "--fail-on", "diverged", "--fail-on", "stuck", run)[0] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fail-on", "diverge"], "no finding 'diverge'"),
        (["--cost-per-hour", "nan"], "zero or more"),
        (["--html", "missing/page.html"], "cannot write"),
        (["--html", "run/metrics.csv"], "would replace"),
    ],
)
def test_bad_options_are_refused_in_a_line(esmon, run, monkeypatch, options, cause):
    monkeypatch.chdir(run.parent)
    status, out, err = esmon("audit", run, *options)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_has_charts_loads_nothing_and_keeps_names_as_text(esmon, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    write(tmp_path / "runs" / name, step=range(6), **{f"val_loss {name}": LOSSES})
    assert esmon("audit", tmp_path / "runs", "--patience", 2, "--html", tmp_path / "page.html")[0] == 0
    page = Page(tmp_path / "page.html")
    assert f"val_loss {name}" in page.text
    assert {"curve metric", "best", "stop"} <= {attributes.get("class") for _, attributes in page.tags}
    assert not {tag for tag, _ in page.tags} & {"img", "script", "link"}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in page.tags)


@pytest.mark.parametrize("like", [[], ["--like", "keras"]])
@pytest.mark.filterwarnings("error")
def test_odd_curves_break_no_report(esmon, tmp_path, like):
    wild = np.array([np.nan, 1e308, -1e308, 0, np.inf, 5e-324, -np.inf, 1])
    curves = [
        [1],
        [0] * 40,
        [np.nan] * 40,
        [5e-324, 0] * 9,
        *(np.random.default_rng(s).choice(wild, 50) for s in range(20)),
    ]
    for number, curve in enumerate(curves):
        columns = {"train_loss": curve[::-1], "val_loss": curve, "lr": curve, "test_acc": curve}
        write(tmp_path / "runs" / str(number), step=range(len(curve)), **columns)
    status, out, _ = esmon("audit", tmp_path / "runs", "--json", "--html", tmp_path / "page.html", *like)
    assert status == 0 and len(json.loads(out, parse_constant=pytest.fail)["runs"]) >= len(curves) - 1
    assert esmon("audit", tmp_path / "runs", *like)[0] == esmon("calibrate", tmp_path / "runs", *like)[0] == 0


def test_a_terminal_sees_progress_and_gets_the_same_audit(esmon, monkeypatch):
    _, plain, _ = esmon("audit", SAMPLES, "--json")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    _, out, err = esmon("audit", SAMPLES, "--json")
    assert out == plain
    assert " files" in err and err.endswith("\x1b[K")


def test_the_sample_logs_show_every_finding_that_a_finished_log_can(audit):
    runs = audit(SAMPLES)["runs"] + audit(SAMPLES / "csv/cosine", "--patience", 5)["runs"]
    assert {finding["code"] for run in runs for finding in run["findings"]} == set(CODES) - {"stalled"}
