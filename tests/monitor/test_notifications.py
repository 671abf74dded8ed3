"""A monitor takes a modest share of the user's file notifications, and makes its stops without any."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from jobs import wait_for
from stage import ESMON

UNSHARE = ("unshare", "--user", "--map-root-user")


@pytest.fixture
def limited():
    """What to put before a command to give it limits of its own, which leave the machine's as they are."""
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace")

    def before(kind, most):
        return (*UNSHARE, "sh", "-c", f'echo {most} > /proc/sys/user/max_inotify_{kind} && exec "$@"', "sh")

    return before


def watches_of(process):
    count = 0
    for descriptor in Path(f"/proc/{process.pid}/fdinfo").iterdir():
        with suppress(OSError):  # closed meanwhile
            count += descriptor.read_text().count("inotify wd:")
    return count


def finished_runs(folder, numbers):
    for number in numbers:
        (run := folder / f"old{number}").mkdir(parents=True)
        (run / "log.csv").write_text("step,val_loss\n0,1\n1,2\n2,2\n3,2\n")
    return sorted(folder.iterdir())


def stops_a_job(stage, monitor):
    trainee = stage.trainee()
    job = stage.start(trainee.command())
    monitor.await_line("a: step")
    trainee.turn_on("flat")
    return job.wait(60) == 0 and trainee.mail.receipt.restored_step == trainee.best


@pytest.mark.parametrize("kind", ["watches", "instances"])
def test_a_job_is_stopped_when_no_notification_is_to_be_had(stage, limited, kind):
    finished_runs(stage.runs, range(3))
    monitor = stage.watch(before=limited(kind, 0))
    assert stops_a_job(stage, monitor)
    assert not list(stage.runs.glob("old*/STOP"))
    assert "Traceback" not in monitor.said()


@pytest.mark.parametrize("later", [35, 60])
def test_a_tree_that_outgrows_its_share_of_the_watches_gives_them_back(stage, limited, later):
    finished_runs(stage.runs, range(3))
    monitor = stage.watch(before=limited("watches", 40))
    wait_for(lambda: watches_of(monitor) == 4, 60)
    finished_runs(stage.runs, range(3, later))
    wait_for(lambda: watches_of(monitor) == 0, 20)
    assert stops_a_job(stage, monitor)
    assert "inotify" not in monitor.said()


def test_a_tree_beyond_its_share_of_the_watches_takes_none(stage, limited):
    finished_runs(stage.runs, range(30))
    monitor = stage.watch(before=limited("watches", 40))
    assert stops_a_job(stage, monitor)
    assert watches_of(monitor) == 0


def test_runs_named_one_by_one_do_not_take_a_thread_each(stage):
    runs = finished_runs(stage.runs, range(150))
    (stage.runs / "a").mkdir()
    monitor = stage.start([*ESMON, "watch", *runs, stage.runs / "a", "--auto-stop", "--patience", 3])
    assert stops_a_job(stage, monitor)
    assert psutil.Process(monitor.pid).num_threads() < 100 + psutil.cpu_count()
