"""The real program, in a real pseudo-terminal."""

import fcntl
import os
import pty
import select
import shlex
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress

import pyte
from eventfiles import curve, scalar, write

import esmon


class Terminal:
    def __init__(self, process, master):
        self.process, self._master = process, master
        self._screen = pyte.Screen(120, 30)
        self._stream = pyte.ByteStream(self._screen)
        self.sent = b""

    @property
    def text(self):
        return "\n".join(self._screen.display)

    def press(self, keys, then):
        os.write(self._master, keys.encode())
        self.until(lambda: then in self.text)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            if select.select([self._master], [], [], 0.05)[0]:
                with suppress(OSError):  # the program has ended
                    self._stream.feed(data := os.read(self._master, 1 << 16))
                    self.sent += data


@contextmanager
def terminal(folder, *arguments, locale="C.UTF-8"):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 120, 0, 0))
    environment = {**os.environ, "TERM": "xterm-256color", "LC_ALL": locale, "COLUMNS": "120", "LINES": "30"}
    command = [sys.executable, "-m", "esmon", *arguments]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=slave, stdout=slave, stderr=slave
    ) as process:
        os.close(slave)
        try:
            yield Terminal(process, master)
        finally:
            process.kill()
            os.close(master)


def test_a_user_edits_the_rule_arms_sees_the_job_stop_and_leaves_with_a_command_that_works(tmp_path):
    folder = tmp_path / "runs/a"
    with esmon.Job(folder) as job, terminal(tmp_path, "runs", "--patience", "9") as screen:
        screen.until(lambda: "auto-stop OFF" in screen.text and "Reading" not in screen.text)
        for step, loss in enumerate([3, 1, 2, 2.5]):
            write(folder, [scalar("val/loss", step, loss, time.time())])
            screen.until(lambda loss=loss: f"val/loss {loss:g} " in screen.text)
        screen.press("r\x7f2", then="→ ■ stop now")
        screen.press("\x13", then="saved in")
        assert (tmp_path / "esmon.toml").read_text() == "patience = 2\n"
        screen.press("a", then="1 run would stop now")
        assert not (folder / "STOP").exists()
        screen.press("y", then="auto-stop ON")
        screen.until(job.should_stop)
        screen.press("q", then="ends with this terminal")
        screen.press("y", then="no longer watching")
        screen.until(
            lambda: screen.process.poll() == 0 and b"--plain &" in screen.sent.rpartition(b"go on")[2]
        )
    command = screen.sent.decode().rpartition("nohup ")[2].partition(" &")[0]
    assert shlex.split(command) == ["esmon", "runs", "--patience=2", "--auto-stop", "--plain"]


def test_replay_steps_through_the_verdicts_writes_nothing_and_is_ascii_where_the_locale_is(tmp_path):
    write(tmp_path / "runs/a", curve("val/loss", [3, 1, 2, 2.5, 4, 5]))
    before = sorted(tmp_path.rglob("*"))
    with terminal(tmp_path, "replay", "runs", "--patience", "2", locale="C") as screen:
        screen.until(lambda: "1 run" in screen.text)
        screen.press("s", then="stop now")
        screen.press(",", then="waiting")
        screen.press("b", then="improving")
        screen.press("]", then="quiet")
        screen.press("r\x13\r", then="the rule is now")
        screen.press("q", then="")
        screen.until(lambda: screen.process.poll() == 0)
    assert screen.sent.isascii()
    assert sorted(tmp_path.rglob("*")) == before
