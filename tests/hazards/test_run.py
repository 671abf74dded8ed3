"""`esmon run`, with real jobs."""

import os
import pty
import select
import signal
import sys
from importlib.util import find_spec

import pytest
from jobs import wait_for
from stage import ESMON, PATIENCE, is_running

TERMINATED = "terminated, not restored"


def shell(script, command=()):
    """`"$@"` in the script is the command."""
    return ["sh", "-c", script, "sh", *command]


def pid_in(path):
    return int(wait_for(lambda: path.exists() and path.read_text(), 60))


def test_output_input_and_status_pass_through_and_no_folder_is_made(stage):
    (typed := stage.root / "typed").write_text("hello\n")
    out = stage.root / "out"
    command = [*ESMON, "run", stage.runs, "--", *shell('cat; echo "$@"; echo oops >&2; exit 7', ["--help"])]
    with typed.open() as stdin, out.open("w") as stdout:
        process = stage.start(command, stdin=stdin, stdout=stdout)
    assert process.wait(60) == 7
    assert out.read_text() == "hello\n--help\n"
    assert process.said().startswith("oops\n")
    assert not stage.runs.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("", "no command"), ("-- no-such-trainer", "could not be started"), ("--grace -1 -- true", "grace")],
)
def test_bad_usage_is_refused_in_a_line(esmon, tmp_path, arguments, cause):
    status, _, errors = esmon("run", tmp_path, *arguments.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors


def test_an_unmodified_job_is_terminated_and_old_runs_are_left_alone(stage):
    (old := stage.runs / "version_0").mkdir(parents=True)
    (old / "log.csv").write_text("step,val_loss\n" + "".join(f"{step},{step}\n" for step in range(1, 9)))
    job = stage.trainee("version_1")
    process = stage.run(
        stage.runs, job.command("bare"), "--grace", 0, "--on-stop", 'echo "$ESMON_RUN" >> stops'
    )
    job.train(3 * PATIENCE)
    job.turn_on("flat")
    assert process.wait(60) == 128 + signal.SIGINT
    assert f"version_1: {TERMINATED}; val_loss: best {1 / job.best:.4g} at step {job.best}" in process.said()
    assert (job.mail.receipt.state, job.mail.receipt.restored_step) == ("stopped", None)
    assert not job.stop.exists()
    assert os.listdir(old) == ["log.csv"]
    assert (stage.root / "stops").read_text() == "version_1\n"


def test_a_job_that_clears_its_folder_first_is_still_watched(stage):
    job = stage.trainee()
    job.turn_on("flat")
    job.folder.mkdir(parents=True)
    (job.folder / "log.csv").write_text("step,val_loss\n1,0.1\n2,0.2\n")
    command = shell('rm -r runs; sleep 0.2; exec "$@"', job.command("bare"))
    process = stage.run(job.folder, command, "--grace", 0)
    assert process.wait(60) == 128 + signal.SIGINT
    assert f"{TERMINATED}; val_loss: best 1 at step 1" in process.said()


def test_a_stubborn_job_gets_each_signal_in_turn_and_leaves_no_orphan(stage):
    job = stage.trainee()
    job.turn_on("flat")
    script = "trap '' INT TERM; (setsid sleep 600 & echo $! > daemon); \"$@\""
    process = stage.run(job.folder, shell(script, job.command("bare")), "--grace", 0)
    assert process.wait(60) == 128 + signal.SIGKILL
    sent = [line.split()[-1] for line in process.said().splitlines() if "sending" in line]
    assert sent == ["SIGINT", "SIGTERM", "SIGKILL"]
    assert not is_running(pid_in(stage.root / "daemon"))


def test_a_job_that_is_winding_up_is_waited_for_and_reported_as_restored(stage):
    job = stage.trainee()
    job.turn_on("flat", "slow")
    process = stage.run(job.folder, job.command(), "--grace", 1)
    wait_for(lambda: job.noted("seen"), 60)
    beat = job.mail.card.heartbeat
    wait_for(lambda: job.mail.card.heartbeat > beat + 1, 60)
    job.turn_off("slow")
    assert process.wait(60) == 0
    assert f"restored: weights of step {job.best}" in process.said()
    assert "sending" not in process.said()


def test_a_checkpoint_that_is_being_written_puts_off_the_signal(stage):
    job = stage.trainee()
    job.turn_on("flat")
    saving = '(while [ ! -e saved ]; do sleep 0.02; done; echo whole) > last.ckpt & exec "$@"'
    process = stage.run(job.folder, shell(saving, job.command("bare")), "--grace", 0)
    process.await_line("last.ckpt is being written")
    job.train(PATIENCE)
    (stage.root / "saved").touch()
    assert process.wait(60) == 128 + signal.SIGINT
    assert (stage.root / "last.ckpt").read_text() == "whole\n"


def test_a_job_that_improves_in_the_grace_time_goes_on(stage):
    job = stage.trainee()
    job.turn_on("flat")
    process = stage.run(job.folder, job.command("bare"), "--grace", 600)
    process.await_line("600 s to stop")
    job.turn_off("flat")
    process.await_line("stop declined")
    job.turn_on("end")
    assert process.wait(60) == 0
    assert not job.stop.exists()
    assert not job.mail.receipt


def test_a_persons_stop_works_also_where_an_earlier_job_left_its_files(stage):
    job = stage.trainee()
    job.turn_on("end")
    stage.start(job.command()).wait(60)
    job.turn_off("end")
    job.stop.touch()
    process = stage.run(job.folder, job.command("bare"), "--grace", 0)
    wait_for(lambda: not job.mail.receipt, 60)
    job.train(3 * PATIENCE)
    asker = stage.start([*ESMON, "stop", job.folder, "--wait"])
    assert (asker.wait(60), asker.said().splitlines()[-1]) == (0, f"{job.folder}: stopped; nothing restored")
    assert process.wait(60) == 128 + signal.SIGINT


@pytest.mark.parametrize("kind", ["earlier, with no card", "later, with a card"])
def test_another_jobs_plateau_in_the_same_folder_ends_nothing(stage, kind):
    ours, other = stage.trainee("ours"), stage.trainee("other")
    other.turn_on("flat")
    if kind.startswith("earlier"):
        stage.start(other.command("bare"))
        other.train(PATIENCE + 1)
    process = stage.run(stage.runs, ours.command("bare"), "--grace", 0)
    if kind.startswith("later"):
        ours.train(1)
        stage.start(other.command())
    process.await_line("other: the rule holds, but nothing shows that this job writes it")
    ours.train(3 * PATIENCE)
    ours.turn_on("end")
    assert process.wait(60) == 0
    assert not other.stop.exists()
    assert not other.noted("requested")


def test_signals_are_passed_on(stage):
    script = "trap 'echo usr1' USR1; trap 'exit 5' TERM; echo ready; while :; do sleep 0.02; done"
    process = stage.run(stage.runs, shell(script))
    process.await_line("ready")
    process.send_signal(signal.SIGUSR1)
    process.await_line("usr1")
    process.terminate()
    assert process.wait(60) == 5


def test_the_job_can_use_the_terminal_and_be_suspended(stage):
    def type_and_await(keys, text):
        os.write(terminal, keys.encode())
        shown = ""
        while text not in shown:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096).decode()

    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    stage.start(["setsid", "--ctty", "bash", "--norc", "+o", "history", "-i"], **streams)
    job = "sh -c 'echo $((6*7)); while read line; do echo got-$line; done'"
    type_and_await(f"{' '.join(ESMON)} run runs -- {job}\n", "42\r")
    type_and_await("one\n", "got-one")
    type_and_await("\x1a", "Stopped")
    type_and_await("fg\n", "got-$line")
    type_and_await("two\n", "got-two")
    type_and_await("\x03", "wrote no log")
    type_and_await("echo status-$?\n", "status-130")
    os.close(terminal)
    os.close(its_end)


def test_no_worker_outlives_a_torchrun_that_is_killed(stage):
    if not find_spec("torch"):
        pytest.skip("needs torchrun")
    # They meet in a file, so that nothing listens on the network.
    python = ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", sys.executable]
    torchrun = [*python, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--no-python"]
    meeting = ["--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file", "--rdzv-endpoint", "meeting"]
    worker = shell("echo $PPID > agent; sleep 600 & echo $! > worker$RANK; wait")
    process = stage.run(stage.runs, [*torchrun, *meeting, *worker])
    workers = [pid_in(stage.root / f"worker{rank}") for rank in (0, 1)]
    os.kill(pid_in(stage.root / "agent"), signal.SIGKILL)
    assert process.wait(60) == 128 + signal.SIGKILL
    assert not any(map(is_running, workers))
