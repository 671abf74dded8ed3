"""`esmon stop --wait` and `esmon demo`, with real jobs."""

import os
import signal

import psutil
import pytest
from stage import ESMON, is_running

from esmon.monitor import lag


def test_waiting_shows_the_stop_seen_and_then_restored(stage):
    job = stage.trainee()
    job.turn_on("slow")
    stage.start(job.command())
    job.train(1)
    asker = stage.start([*ESMON, "stop", job.folder, "--wait"])
    asker.await_line("seen; the job is winding up")
    job.turn_off("slow")
    assert asker.wait(60) == 0
    assert asker.said().endswith(f"stopped; restored step {job.best}\n")


def test_a_killed_job_is_not_waited_for(stage, esmon, monkeypatch):
    monkeypatch.setattr(lag, "MISSED_BEATS", 0)
    monkeypatch.setattr(lag, "LOCAL_LAG", 0.2)
    job = stage.trainee()
    process = stage.start(job.command())
    job.train(1)
    process.kill()
    process.wait()
    status, said, _ = esmon("stop", job.folder, "--wait", "--timeout", 600)
    assert (status, job.stop.exists()) == (1, True)
    assert "nobody listening: its heartbeat stands still" in said


def test_an_earlier_jobs_receipt_is_no_answer_from_the_job_that_logs_now(stage, esmon):
    job = stage.trainee()
    job.turn_on("end")
    stage.start(job.command()).wait(60)
    job.turn_off("end")
    os.utime(job.folder / ".esmon" / "receipt.json", (0, 0))
    stage.start(job.command("bare"))
    job.train(2)
    status, said, _ = esmon("stop", job.folder, "--wait", "--timeout", 0)
    assert (status, job.stop.exists()) == (1, True)
    assert "nobody listening" in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_demo_leaves_no_process_and_no_folder(stage, number):
    (scratch := stage.root / "tmp").mkdir()
    demo = stage.start([*ESMON, "demo", "--plain"], env=os.environ | {"TMPDIR": str(scratch)})
    demo.await_line("watching demo")
    jobs = psutil.Process(demo.pid).children()
    assert len(jobs) == 4
    assert list(scratch.iterdir())
    demo.send_signal(number)
    demo.wait(60)
    assert "Traceback" not in demo.said()
    assert not any(is_running(job.pid) for job in jobs)
    assert not list(scratch.iterdir())


def test_a_job_that_waits_in_a_queue_stops_when_it_comes_back(stage):
    job = stage.trainee()
    process = stage.start(job.command())
    job.train(1)
    process.terminate()
    process.wait(60)
    stage.start([*ESMON, "stop", job.folder]).await_line("it will stop if it is resumed")
    assert stage.start(job.command("resume")).wait(60) == 0
    assert job.mail.receipt.state == "stopped"
