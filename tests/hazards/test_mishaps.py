"""No wrong stop, no missed stop and no lost weights, with real jobs and monitors that things happen to."""

import os
import resource
import subprocess

import pytest
from jobs import wait_for
from stage import PATIENCE

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Request


def watched(stage, *options):
    """A job that improves, and an armed monitor that has seen it."""
    job = stage.trainee()
    process, monitor = stage.start(job.command()), stage.watch(*options)
    monitor.await_line("a: step")
    return job, process, monitor


def assert_left_alone(job, process):
    asked = len(job.noted("requested"))
    job.train(3 * PATIENCE)
    assert process.poll() is None
    assert len(job.noted("requested")) == asked


def assert_restored(job, process):
    assert process.wait(60) == 0
    receipt = job.mail.receipt
    assert (receipt.state, receipt.restored_step) == ("stopped", job.best)
    assert receipt.last_step >= job.best + PATIENCE
    assert not os.path.lexists(job.stop)


def test_a_monitor_that_is_killed_and_restarted_makes_the_stop_that_fell_due_meanwhile(stage):
    job, process, monitor = watched(stage)
    monitor.kill()
    monitor.wait()
    job.turn_on("flat")
    assert_left_alone(job, process)
    stage.watch()
    assert_restored(job, process)


def test_two_monitors_and_a_restart_make_one_request_and_run_the_hook_once(stage):
    hook = ("--on-stop", 'echo "$ESMON_RUN $ESMON_BEST_STEP" >> stops')
    job, process, first = watched(stage, *hook)
    second = stage.watch(*hook)
    second.await_line("a: step")
    job.turn_on("deaf", "flat")
    for monitor in (first, second):
        monitor.await_line("a: requested")
    wait_for((stage.root / "stops").exists)
    third = stage.watch(*hook)
    third.await_line("a: requested")
    job.train(5)
    job.turn_off("deaf")
    assert_restored(job, process)
    for monitor in (first, second, third):
        monitor.await_line("a: restored")
        monitor.terminate()
        assert monitor.wait(60) == 0
    assert len(job.noted("requested")) == 1
    assert (stage.root / "stops").read_text() == f"a {job.best}\n"


@pytest.mark.parametrize(("switch", "moment"), [("deaf", "requested"), ("slow", "seen")])
def test_a_job_killed_before_or_after_it_saw_the_sentinel_stops_when_it_is_requeued(stage, switch, moment):
    job, process, monitor = watched(stage)
    job.turn_on(switch, "flat")
    wait_for(lambda: job.noted(moment))
    process.kill()
    process.wait()
    assert job.stop.exists()
    job.turn_off(switch)
    assert_restored(job, stage.start(job.command("resume")))
    monitor.await_line(f"a: restored: weights of step {job.best}")
    assert len(job.noted("requested")) == 1


@pytest.mark.parametrize("stale", [Request(), Request("earlier", automatic=True, stop_step=1)])
def test_a_stale_sentinel_neither_stops_a_job_nor_hides_its_plateau(stage, stale):
    job = stage.trainee()
    job.folder.mkdir(parents=True)
    Mailbox(job.folder).post(stale)
    process, monitor = stage.start(job.command()), stage.watch()
    monitor.await_line("a: step")
    if stale.attempt:  # a slow monitor's request, for the job that had the folder before
        Mailbox(job.folder).post(stale)
    assert_left_alone(job, process)
    job.turn_on("flat")
    assert_restored(job, process)


def test_a_fresh_run_in_a_reused_folder_is_judged_on_its_own_points(stage):
    job, process, _ = watched(stage)
    job.turn_on("flat")
    assert_restored(job, process)
    first = job.mail.attempt
    job.turn_off("flat")
    job.turn_on("lag")  # the old log is gone, and the new one has no row yet
    process = stage.start(job.command())
    wait_for(lambda: job.mail.attempt != first and job.step == 0)
    job.turn_off("lag")
    assert_left_alone(job, process)
    job.turn_on("flat")
    assert_restored(job, process)


def test_an_earlier_jobs_receipt_does_not_hide_a_job_that_has_no_card(stage):
    job, process, _ = watched(stage)
    job.turn_on("flat")
    assert_restored(job, process)
    stage.start(job.command("bare"))
    wait_for(job.stop.exists, 60)
    assert Mailbox(job.folder).read_request().best_step == 1


def test_a_job_that_has_improved_since_its_lagging_log_goes_on(stage):
    job, process, monitor = watched(stage)
    job.turn_on("deaf", "flat")
    wait_for(job.stop.exists)
    job.turn_on("lag")
    best = job.best
    job.turn_off("flat")
    wait_for(lambda: job.best > best)
    job.turn_off("deaf")
    monitor.await_line("a: stop declined")
    beat = job.mail.card.heartbeat
    wait_for(lambda: job.mail.card.heartbeat > beat)  # the monitor sees life, and the same old log
    assert len(job.noted("requested")) == 1
    job.turn_off("lag")
    assert_left_alone(job, process)
    job.turn_on("flat")
    assert_restored(job, process)


def test_a_job_is_stopped_without_file_notifications(stage):
    job, process, _ = watched(stage, "--poll", 0.05)
    assert_left_alone(job, process)
    job.turn_on("flat")
    assert_restored(job, process)


def test_a_request_that_a_full_disk_refuses_is_loud_and_is_tried_again(stage):
    job = stage.trainee()
    process, monitor = stage.start(job.command()), stage.watch(stdout=subprocess.PIPE, text=True)
    next(line for line in monitor.stdout if "a: step" in line)
    _, most = resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE, (0, most))
    job.turn_on("flat")
    assert "could not be requested" in next(line for line in monitor.stdout if "problem" in line)
    assert_left_alone(job, process)
    assert not job.stop.exists()
    resource.prlimit(monitor.pid, resource.RLIMIT_FSIZE, (most, most))
    assert_restored(job, process)


def test_a_request_that_a_read_only_disk_refuses_is_loud_and_is_tried_again(stage):
    """Only the monitor's view of the folder is read-only, as on a login node, and it goes when that does."""
    job, private = stage.trainee(), ["unshare", "--mount", "sh", "-c"]
    process = stage.start(job.command())
    job.train(1)
    mount = 'mount --bind -o ro runs runs && exec "$@"'
    if subprocess.run([*private, mount, "sh", "true"], cwd=stage.root, capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    job.turn_on("flat")
    monitor = stage.watch(before=[*private, mount, "sh"])
    monitor.await_line("will be tried again: Read-only file system")
    assert_left_alone(job, process)
    remount = ["mount", "-o", "remount,bind,rw", stage.runs]
    subprocess.run(["nsenter", "--mount", "--target", str(monitor.pid), *remount], check=True)
    assert_restored(job, process)


def test_a_link_planted_at_the_sentinel_is_neither_obeyed_nor_written_through(stage):
    job, process, _ = watched(stage)
    (precious := stage.root / "precious").write_text("keep")
    job.stop.symlink_to(precious)
    assert_left_alone(job, process)
    job.turn_on("flat")
    assert_restored(job, process)
    assert precious.read_text() == "keep"


def test_a_link_planted_at_the_private_folder_is_reported_and_the_job_still_stops(stage):
    job, elsewhere = stage.trainee(), stage.root / "elsewhere"
    job.folder.mkdir(parents=True)
    elsewhere.mkdir()
    (job.folder / ".esmon").symlink_to(elsewhere)
    job.turn_on("flat")
    process, monitor = stage.start(job.command()), stage.watch("--on-stop", "true")
    assert process.wait(60) == 0
    monitor.await_line("problem:")
    assert job.step >= job.best + PATIENCE
    assert not list(elsewhere.iterdir())


@pytest.mark.parametrize("reader", ["paused", "gone"])
def test_output_that_nobody_reads_never_holds_up_a_stop(stage, reader):
    read, write = os.pipe()
    os.set_blocking(write, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(write, b"x")
    os.set_blocking(write, True)
    with open(read) as pipe, open(write, "w") as full:
        if reader == "gone":
            pipe.close()
        job = stage.trainee()
        job.turn_on("flat")
        process, monitor = stage.start(job.command()), stage.watch(stdout=full)
        assert_restored(job, process)
        monitor.terminate()
        assert monitor.wait(60) == 0


def test_plateaus_cut_the_rate_to_the_floor_and_then_stop_the_job(stage):
    job = stage.trainee()
    job.turn_on("flat")
    process = stage.start(job.command("cuts"))
    monitor = stage.watch("--on-plateau", "cut-lr", "--lr-floor", "1/4")
    assert_restored(job, process)
    (first, half), (second, quarter) = job.mail.cuts
    assert (half, quarter) == (0.5, 0.25)
    assert first + PATIENCE <= second <= job.mail.receipt.last_step - PATIENCE
    monitor.await_line("rate cut to ×0.25 applied")
