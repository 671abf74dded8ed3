"""Runs the user's commands, once an event, away from the monitor's thread."""

import hashlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Entry
from esmon.monitor.live.events import Event, Events, Kind
from esmon.monitor.snapshot import RunSnapshot, State
from esmon.series import Problem

AT_ONCE = 4  # of each kind, so that slow alerts never hold up a stop
MOST_PROBLEMS = 50
LONGEST_FACT = 2000


class Hooks:
    def __init__(self, on_stop: str | None, on_finding: str | None, seconds: float) -> None:
        commands: dict[Kind, str | None] = {"stop": on_stop, "finding": on_finding}
        self._commands = {kind: command for kind, command in commands.items() if command}
        self._seconds = seconds
        self._events = Events()
        self._pools = {kind: ThreadPoolExecutor(AT_ONCE, f"on-{kind}") for kind in self._commands}
        self._name = f"{os.uname().nodename}:{os.getpid()}:{os.urandom(4).hex()}"
        self._failures: list[Problem] = []
        self._unfinished: set[Future[None]] = set()

    @property
    def problems(self) -> list[Problem]:
        return self._failures[-MOST_PROBLEMS:]

    def notice(self, run: RunSnapshot, may_write: bool, on_failure: Callable[[], None]) -> None:
        for event in self._events.new_in(run):
            if event.kind in self._commands:
                answer = self._pools[event.kind].submit(self._answer, event, may_write, on_failure)
                self._unfinished.add(answer)
                answer.add_done_callback(self._unfinished.discard)

    def close(self) -> None:
        """Let the commands end. Those not begun within the time limit are left to the next monitor."""
        try:
            wait(self._unfinished.copy(), self._seconds)
        finally:
            for pool in self._pools.values():
                pool.shutdown(wait=False, cancel_futures=True)
        for pool in self._pools.values():
            pool.shutdown()

    def _answer(self, event: Event, may_write: bool, on_failure: Callable[[], None]) -> None:
        command = self._commands[event.kind]
        # A run that has been asked to stop has been written to already.
        if not self._claim(event, command, may_write or event.kind == "stop"):
            return
        try:
            failure = _run(command, facts(event), self._seconds)
        except OSError as error:
            failure = f"could not be started: {error.strerror}"
        if failure:
            about = f" for {event.finding}" if event.finding else ""
            self._failures.append(Problem(event.run.run.path, f"--on-{event.kind}{about} {failure}"))
            on_failure()

    def _claim(self, event: Event, command: str, may_write: bool) -> bool:
        """Of all monitors with this command, the first in the journal runs it."""
        mailbox = Mailbox(event.run.run.path)
        key = f"{event.key} {hashlib.sha256(os.fsencode(command)).hexdigest()[:8]}"

        def first() -> str | None:
            claims = (e.who for e in mailbox.read().journal if (e.event, e.evidence) == ("hook", key))
            return next(claims, None)

        if may_write and not first():
            attempt = event.run.mail.attempt
            mailbox.note(Entry("hook", who=self._name, attempt=attempt, step=event.step, evidence=key))
        return first() in (None, self._name)


def facts(event: Event) -> dict[str, str]:
    """No name here is that of a setting, so a hook may itself run esmon."""
    run = event.run
    card, best, metric = run.mail.card, run.best, run.verdict.metric
    slurm_job = (card.slurm_job or "") if card and run.state is not State.DEAD else ""
    values = {
        "EVENT": event.kind,
        "RUN": f"./{run.run.name}" if run.run.name.startswith("-") else run.run.name,
        "STEP": event.step,
        "FINDING": event.finding,
        "MESSAGE": event.message.lstrip("-"),
        "JUDGED": metric and metric.name.lstrip("-"),
        "BEST_STEP": best and best.step,
        "BEST_VALUE": best and f"{best.value:.9g}",
        "SLURM_JOB": slurm_job if slurm_job.isascii() and slurm_job.isdigit() else None,
    }
    texts = {f"ESMON_{name}": _one_line(value) for name, value in values.items()}
    paths = {"ESMON_PATH": run.run.path, "ESMON_SENTINEL": Mailbox(run.run.path).stop_path}
    return texts | {name: os.path.abspath(path) for name, path in paths.items()}


def _one_line(value: object) -> str:
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else "?" for c in text[:LONGEST_FACT])


def _run(command: str, variables: dict[str, str], seconds: float) -> str | None:
    """Return how it failed, if it did. Its output must not reach the dashboard's terminal."""
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            shell=True,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"was ended after {seconds:g} s"
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - 200))
        last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    if not status:
        return None
    return f"failed with status {status}" + (f": {last}" if last else "")
