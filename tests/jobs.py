"""What the tests of the job's side share."""

import resource
import signal
import time
from contextlib import contextmanager

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Request


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return found


def events(folder, files="*tfevents*"):
    """Every event in the folder, as TensorBoard reads it."""
    return [e for path in sorted(folder.glob(files)) for e in LegacyEventFileLoader(str(path)).Load()]


def logged(folder, tag, files="*tfevents*"):
    return [(e.step, v.simple_value) for e in events(folder, files) for v in e.summary.value if v.tag == tag]


def starts(folder):
    return [e.step for e in events(folder) if e.session_log.status == e.session_log.START]


@contextmanager
def disk_full_at(size):
    """The kernel refuses to let any file grow past `size` bytes. Unlike permissions, this also binds root."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def mail_of(folder):
    return Mailbox(folder).read()


def ending_of(folder):
    receipt = mail_of(folder).receipt
    return receipt.state, receipt.last_step, receipt.restored_step


def asking(folder, automatic=False):
    """A function that asks the job in `folder` to stop."""
    return lambda: Mailbox(folder).post(Request(automatic=automatic))


def cutting(folder, scale):
    return lambda: Mailbox(folder).post_cut(mail_of(folder).attempt, scale, None)


def preempt():
    signal.raise_signal(signal.SIGTERM)


def raising(error):
    def fail():
        raise error

    return fail


def the_run(report):
    """The metric, count of evaluations and best step of an audit that must hold one run and no problem."""
    [run] = report["runs"]
    assert report["problems"] == []
    return run["metric"], run["evaluations"], run["best"]["step"]


@pytest.fixture
def every_call_looks(monkeypatch):
    monkeypatch.setattr("esmon.control.job.LOOK_SECONDS", 0)
