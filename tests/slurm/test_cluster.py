"""Jobs on a real one-node Slurm. `make test-slurm` runs these, in a network with only a loopback."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from jobs import logged, wait_for
from stage import ESMON, staged

from esmon.control.mailbox import Mailbox

EXAMPLE = Path(__file__).parents[2] / "examples" / "slurm" / "train.sbatch"
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.sock,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=ALL Default=YES
"""


def slurm(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def await_state(job, state):
    wait_for(
        lambda: slurm("squeue", "--states=all", "--noheader", "--format=%T", "--jobs", job) == state, 180
    )


@pytest.fixture(scope="module", autouse=True)
def cluster():
    up = [name for name, status in psutil.net_if_stats().items() if status.isup]
    assert up == ["lo"], "run these tests with make test-slurm"
    with (
        tempfile.TemporaryDirectory() as home,
        pytest.MonkeyPatch.context() as patch,
        staged(Path(home)) as daemons,
    ):
        os.chmod(home, 0o755)  # munge wants a socket that all can reach
        Path(home, "slurm.conf").write_text(CONFIGURATION.format(home=home))
        patch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        slurm("mungekey", "--create", f"--keyfile={home}/munge.key")
        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        daemons.start(["munged", "--foreground", f"--socket={home}/munge.sock", *files])
        wait_for(Path(home, "munge.sock").exists, 30)
        daemons.start(["slurmctld", "-D"])
        daemons.start(["slurmd", "-D"])
        wait_for(lambda: subprocess.getoutput("sinfo --noheader --format=%T") == "idle", 60)
        yield


def submit(stage, *arguments):
    return slurm("sbatch", "--parsable", *arguments, cwd=stage.root)


def wrapped(command):
    return "--wrap", "exec " + shlex.join(map(str, command))


def test_the_example_is_stopped_and_restores_its_best_weights(stage):
    stage.watch()
    job = submit(stage, "--job-name", "digits", EXAMPLE, "--epochs", 100_000)
    await_state(job, "COMPLETED")
    run = stage.runs / f"digits-{job}"
    mail = Mailbox(run).read()
    best_step, _ = min(logged(run, "val/loss"), key=lambda point: point[1])
    assert (mail.card.slurm_job, mail.receipt.state, mail.receipt.restored_step) == (
        job,
        "stopped",
        best_step,
    )


def test_a_requeue_keeps_the_patience_count(stage):
    patience, trainee = 300, stage.trainee()
    trainee.turn_on("flat")
    stage.start([*ESMON, stage.root, "--plain", "--auto-stop", "--patience", patience])
    command = shlex.join(map(str, trainee.command()))
    job = submit(stage, "--requeue", "--wrap", f"exec srun {command} ${{SLURM_RESTART_COUNT:+resume}}")
    trainee.train(patience // 2)
    slurm("scontrol", "requeue", job)
    interrupted = wait_for(lambda: trainee.mail.receipt)
    assert interrupted.state == "interrupted"
    await_state(job, "COMPLETED")
    [request], receipt = trainee.noted("requested"), trainee.mail.receipt
    assert interrupted.last_step < trainee.best + patience <= request.step < interrupted.last_step + patience
    assert (receipt.attempt, receipt.state, receipt.restored_step) == (interrupted.attempt, "stopped", 1)


def test_the_scancel_recipe_ends_a_job_that_never_looks_for_the_sentinel(stage):
    trainee = stage.trainee()
    trainee.turn_on("flat", "deaf")
    recipe = """
        for _ in $(seq 2); do [ -e "$ESMON_SENTINEL" ] || exit 0; sleep 1; done
        scancel "${ESMON_SLURM_JOB:?}"
    """
    stage.watch("--on-stop", recipe)
    await_state(submit(stage, *wrapped(trainee.command())), "CANCELLED")


def test_the_scancel_recipe_for_jobs_with_no_card_goes_by_name(stage):
    trainee = stage.trainee("lr0.1")
    trainee.turn_on("flat")
    recipe = 'case $ESMON_RUN in *,*) exit 1;; esac; scancel --me --name="$ESMON_RUN"'
    stage.watch("--on-stop", recipe)
    job = submit(stage, "--job-name", "lr0.1", *wrapped(trainee.command("bare")))
    bystander = submit(stage, "--job-name", "lr0.2", "--wrap", "true")
    await_state(job, "CANCELLED")
    await_state(bystander, "COMPLETED")


def test_esmon_run_ends_an_unmodified_job_from_inside_its_allocation(stage):
    trainee = stage.trainee()
    trainee.turn_on("flat")
    command = [
        *ESMON,
        "run",
        trainee.folder,
        "--patience",
        3,
        "--grace",
        0,
        "--",
        "srun",
        *trainee.command("bare"),
    ]
    job = submit(stage, *wrapped(command))
    assert wait_for(lambda: trainee.mail.receipt).reason == "terminated, not restored"
    await_state(job, "FAILED")
