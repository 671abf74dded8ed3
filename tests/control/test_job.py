import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from jobs import disk_full_at, wait_for

import esmon
from esmon.control.mailbox import Mailbox, Stage
from esmon.control.messages import Request


@pytest.fixture
def mailbox(tmp_path, every_call_looks):
    return Mailbox(tmp_path)


def story(mailbox):
    return [entry.event for entry in mailbox.read().journal]


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_a_job_needs_the_standard_library_only(tmp_path):
    code = (
        "import sys; before = set(sys.modules); import esmon; esmon.Job(sys.argv[1]).close();"
        "print({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert python(code, tmp_path).communicate()[0].strip() == "{'esmon'}"


def test_a_touched_sentinel_stops_the_loop_and_goes_once_the_receipt_is_there(tmp_path):
    mailbox = Mailbox(tmp_path)
    with esmon.Job(tmp_path) as job:
        assert not job.should_stop()
        (tmp_path / "STOP").touch()
        assert mailbox.read().stage == Stage.REQUESTED
        assert job.should_stop()
        assert mailbox.read().stage == Stage.SEEN
        assert (tmp_path / "STOP").exists()
    assert not (tmp_path / "STOP").exists()
    assert mailbox.read().stage == Stage.STOPPED
    assert story(mailbox) == ["started", "seen", "stopped"]


def test_a_seen_stop_stands_when_the_sentinel_is_taken_back(tmp_path, mailbox):
    with esmon.Job(tmp_path) as job:
        mailbox.post(Request())
        assert job.should_stop()
        mailbox.remove_request()
        assert job.should_stop()


def test_the_receipt_holds_what_was_restored(tmp_path, mailbox):
    with esmon.Job(tmp_path, metric="val/loss", mode="min", planned_steps=np.int64(100)) as job:
        mailbox.post(Request(reason="enough"))
        assert job.should_stop(np.int64(30))
        job.saved("best.pt")
        job.restored(np.int64(20), np.float32(0.5))
        job.tested({"test/loss": np.float32(0.75), "test/odd": float("nan")})
    assert json.loads((tmp_path / ".esmon/receipt.json").read_text()) == {
        "format": 1,
        "attempt": job.card.attempt,
        "state": "stopped",
        "reason": "enough",
        "last_step": 30,
        "metric": "val/loss",
        "restored_step": 20,
        "restored_value": 0.5,
        "revalidated_value": None,
        "restore_matched": None,
        "checkpoint": "best.pt",
        "test": {"test/loss": 0.75, "test/odd": None},
    }
    assert mailbox.read().stage == Stage.RESTORED


def test_the_heart_beats_through_a_long_step_and_ends_with_the_job(tmp_path, mailbox, monkeypatch):
    monkeypatch.setattr("esmon.control.attempt.HEARTBEAT_SECONDS", 0.02)
    threads = threading.active_count()
    with esmon.Job(tmp_path):
        first = mailbox.read().card.heartbeat
        wait_for(lambda: mailbox.read().card.heartbeat != first)
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    ("error", "state", "sentinel_stays"),
    [
        (ValueError("bad batch"), "failed", True),
        (SystemExit(3), "failed", True),
        (KeyboardInterrupt(), "interrupted", True),
        (SystemExit(0), "stopped", False),
    ],
)
def test_every_way_out_leaves_a_receipt(tmp_path, mailbox, error, state, sentinel_stays):
    with pytest.raises(type(error)), esmon.Job(tmp_path) as job:
        mailbox.post(Request())
        assert job.should_stop()
        raise error
    assert mailbox.read().receipt.state == state
    assert (tmp_path / "STOP").exists() == sentinel_stays


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_fatal_signal_leaves_a_receipt(tmp_path, mailbox, number):
    code = (
        "import esmon, signal, sys, time\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"  # the tests may run under nohup
        "with esmon.Job(sys.argv[1]):\n"
        "    print(flush=True)\n"
        "    for _ in range(2000): time.sleep(0.05)"
    )
    with python(code, tmp_path) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(120) == 128 + number
    assert (mailbox.read().receipt.state, mailbox.read().receipt.reason) == ("interrupted", number.name)


def test_a_second_sigterm_does_not_cut_the_jobs_own_saving_short(tmp_path):
    saved = False
    with pytest.raises(SystemExit), esmon.Job(tmp_path):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            saved = True
    assert saved


def test_a_sigterm_that_comes_as_a_job_finishes_takes_effect_after_the_receipt(tmp_path, mailbox):
    code = (
        "import esmon, signal, sys\n"
        "class Late(Exception):\n"
        "    __str__ = lambda self: signal.raise_signal(signal.SIGTERM) or 'late'\n"
        "esmon.Job(sys.argv[1]).close(Late())"
    )
    with python(code, tmp_path) as process:
        assert process.wait(120) == -signal.SIGTERM
    assert mailbox.read().receipt.reason == "Late: late"


def test_signal_handlers_are_given_back_and_the_users_own_is_kept(tmp_path):
    with esmon.Job(tmp_path):
        pass
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    signal.signal(signal.SIGTERM, print)
    try:
        with esmon.Job(tmp_path):
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def test_a_forked_worker_leaves_no_receipt_and_dies_of_sigterm(tmp_path):
    code = (
        "import esmon, os, signal, sys\n"
        "with esmon.Job(sys.argv[1]):\n"
        "    if os.fork() == 0: sys.exit(int(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL))\n"
        "    print(os.wait()[1], os.path.exists(sys.argv[1] + '/.esmon/receipt.json'))"
    )
    assert python(code, tmp_path).communicate()[0].split() == ["0", "False"]


def test_a_fresh_start_clears_the_sentinel_and_the_receipt(tmp_path, mailbox):
    with esmon.Job(tmp_path) as old:
        pass
    assert mailbox.read().receipt.state == "finished"
    (tmp_path / "STOP").touch()
    with esmon.Job(tmp_path) as job:
        assert job.card.attempt != old.card.attempt
        assert not job.should_stop()
        assert not (tmp_path / ".esmon/receipt.json").exists()
        (tmp_path / "STOP").touch()
        assert job.should_stop()


@pytest.mark.parametrize("addressed", [True, False])
def test_a_requeue_keeps_the_attempt_and_honours_a_stop_asked_meanwhile(tmp_path, mailbox, addressed):
    old = esmon.Job(tmp_path)
    old.close(KeyboardInterrupt())
    mailbox.post(Request(attempt=old.card.attempt if addressed else None))
    with esmon.Job(tmp_path, resume=True) as job:
        assert (job.card.attempt, job.card.patience_from) == (old.card.attempt, None)
        assert mailbox.read().receipt is None
        assert job.should_stop()


def test_resuming_after_an_honoured_stop_is_a_new_attempt_with_full_patience(tmp_path, mailbox):
    with esmon.Job(tmp_path) as old:
        request = Request(old.card.attempt, automatic=True, stop_step=40)
        mailbox.post(request)
        assert old.should_stop()
    mailbox.post(request)  # a second monitor, a moment late
    with esmon.Job(tmp_path, resume=True) as job:
        assert job.card.attempt != old.card.attempt
        assert job.card.patience_from == 40
        assert not job.should_stop()
    with esmon.Job(tmp_path, resume=True, step=90) as requeued:
        assert (requeued.card.attempt, requeued.card.patience_from) == (job.card.attempt, 40)


def test_another_attempts_request_is_ignored(tmp_path, mailbox):
    with esmon.Job(tmp_path) as job:
        mailbox.post(Request(attempt="another"))
        assert not job.should_stop()


@pytest.mark.parametrize(
    ("automatic", "improved_at", "stops"), [(True, 50, False), (True, 40, True), (False, 50, True)]
)
def test_only_an_automatic_stop_that_is_out_of_date_is_declined(
    tmp_path, mailbox, automatic, improved_at, stops
):
    with esmon.Job(tmp_path) as job:
        job.improved(improved_at)
        mailbox.post(Request(job.card.attempt, automatic, stop_step=40))
        assert job.should_stop(60) == stops
        assert (tmp_path / "STOP").exists() == stops
        declined = [entry.step for entry in mailbox.read().journal if entry.event == "declined"]
        assert declined == ([] if stops else [40])


def test_a_full_disk_costs_one_warning_and_no_stop(tmp_path, mailbox, caplog):
    with caplog.at_level(logging.WARNING), disk_full_at(0), esmon.Job(tmp_path) as job:
        (tmp_path / "STOP").touch()
        assert job.should_stop()
    assert [message.split(" in ")[0] for message in caplog.messages] == [
        "esmon: cannot write the job's card",
        "esmon: cannot write the receipt",
    ]
    assert (tmp_path / "STOP").exists()  # no receipt is safe


def test_a_folder_that_cannot_be_made_does_not_end_the_job(tmp_path, caplog):
    (tmp_path / "file").touch()
    with esmon.Job(tmp_path / "file" / "run") as job:
        assert not job.should_stop()
    assert "cannot create the run's folder" in caplog.text


def test_planted_links_are_neither_honoured_nor_written_through(tmp_path, every_call_looks):
    run, elsewhere = tmp_path / "run", tmp_path / "elsewhere"
    run.mkdir()
    elsewhere.mkdir()
    (elsewhere / "notes").write_text("mine")
    (run / ".esmon").symlink_to(elsewhere)
    (run / "STOP").symlink_to(elsewhere / "notes")
    with esmon.Job(run) as job:
        assert not job.should_stop()
    assert {path.name: path.read_text() for path in elsewhere.iterdir()} == {"notes": "mine"}


def test_a_job_that_changes_directory_keeps_listening(tmp_path, monkeypatch, every_call_looks):
    monkeypatch.chdir(tmp_path)
    with esmon.Job("runs/a") as job:
        monkeypatch.chdir("runs")
        (tmp_path / "runs/a/STOP").touch()
        assert job.should_stop()


@pytest.mark.parametrize(
    ("mode", "metric", "value", "stops"),
    [
        ("min", "loss", 0.95, True),
        ("min", "loss", 0.9, False),
        ("max", "loss", 0.85, True),
        ("max", "loss", 0.95, False),
        ("min", "another", 0.95, False),  # the target says nothing of this job's metric
    ],
)
def test_a_gain_too_small_for_the_rule_declines_no_stop(tmp_path, mailbox, mode, metric, value, stops):
    with esmon.Job(tmp_path, metric="loss", mode=mode) as job:
        job.improved(50, value)
        mailbox.post(Request(automatic=True, metric=metric, stop_step=40, target=0.9))
        assert job.should_stop(60) == stops


def test_a_file_server_is_troubled_less_often(tmp_path, monkeypatch):
    def over_the_network(*arguments, **options):
        time.sleep(0.001)
        opened.append(arguments[0])
        return local_open(*arguments, **options)

    local_open, opened = os.open, []
    monkeypatch.setattr(os, "open", over_the_network)
    with esmon.Job(tmp_path) as job:
        assert job.card.heartbeat_seconds == 5
        opened.clear()
        monkeypatch.setattr("esmon.control.job.monotonic", lambda: now)
        for now in np.arange(0, 3, 0.01):  # noqa: B007
            assert not job.should_stop()
        # Three seconds. The folder is opened before each look, which is what makes NFS ask the server.
        assert [name for name in opened if name in (tmp_path, "STOP")] == [tmp_path, "STOP"] * 3


def test_naming_the_class_loads_none_of_the_heavy_modules():
    code = "import sys; old = set(sys.modules); import esmon; esmon.Job; print(*set(sys.modules) - old)"
    assert not {"dataclasses", "json", "pathlib", "typing"} & set(python(code).communicate()[0].split())


def test_a_job_closed_by_another_thread_leaves_no_handler_that_acts(tmp_path):
    """Lightning calls the handler that it finds, after its own."""
    closer = threading.Thread(target=esmon.Job(tmp_path).close)
    closer.start()
    closer.join()
    heard = []
    found = signal.signal(signal.SIGTERM, lambda *news: heard.append(found(*news)))
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, found)
    assert heard == [None]
    with pytest.raises(SystemExit, match="143"), esmon.Job(tmp_path):
        signal.raise_signal(signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
