"""Real jobs and monitors, each in its own process, for the tests of stopping."""

import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from jobs import wait_for

from esmon.control.mailbox import Mailbox

TRAINEE = Path(__file__).with_name("trainee.py")
ESMON = (sys.executable, "-m", "esmon")
PATIENCE = 3


class Trainee:
    """tests/trainee.py, and what it has left in its run's folder."""

    def __init__(self, folder, switches):
        self.folder, self.switches = folder, switches
        self.stop = folder / "STOP"
        switches.mkdir()

    def command(self, *options):
        return [sys.executable, TRAINEE, self.folder, self.switches, *options]

    def turn_on(self, *switches):
        for switch in switches:
            (self.switches / switch).touch()

    def turn_off(self, *switches):
        for switch in switches:
            (self.switches / switch).unlink()

    @property
    def mail(self):
        return Mailbox(self.folder).read()

    @property
    def best(self):
        return int((self.switches / "best").read_text())

    @property
    def step(self):
        log = self.folder / "log.csv"
        return max(0, log.read_text().count("\n") - 1) if log.exists() else 0

    def train(self, steps):
        """Wait while it logs so many more steps."""
        goal = self.step + steps
        wait_for(lambda: self.step >= goal, 60)

    def noted(self, event):
        return [entry for entry in self.mail.journal if entry.event == event]


class Stage:
    def __init__(self, root):
        self.root, self.runs = root, root / "runs"
        self.processes = []

    def trainee(self, name="a"):
        return Trainee(self.runs / name, self.root / f"switches-{name}")

    def start(self, command, **streams):
        """The process gets `said()`, its output so far, and `await_line(text)`."""
        output = self.root / f"output{len(self.processes)}.txt"
        with output.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | streams
            process = subprocess.Popen(list(map(str, command)), cwd=self.root, **streams)
        process.said = output.read_text

        def await_line(text):
            wait_for(lambda: process.poll() is not None or text in process.said(), 60)
            assert text in process.said()

        process.await_line = await_line
        self.processes.append(process)
        return process

    def watch(self, *options, before=(), **streams):
        self.runs.mkdir(exist_ok=True)
        rule = ("--auto-stop", "--patience", PATIENCE)
        return self.start([*before, *ESMON, "watch", self.runs, "--plain", *rule, *options], **streams)

    def run(self, logdir, command, *options):
        return self.start([*ESMON, "run", logdir, "--patience", PATIENCE, *options, "--", *command])


@contextmanager
def staged(root):
    stage = Stage(root)
    try:
        yield stage
    finally:
        for process in stage.processes:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(True) if process.poll() is None else ():
                    child.kill()
            with process:  # which waits for it, and closes its pipes
                process.kill()


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path) as stage:
        yield stage


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
