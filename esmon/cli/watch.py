import math
import signal
import sys
import time
from typing import TYPE_CHECKING

from esmon.cli.options import NO_OPTIONS, Flag, Paths, RuleOptions
from esmon.errors import EsmonError
from esmon.report.text import printable

if TYPE_CHECKING:
    from esmon.monitor.live import Monitor


def watch(
    paths: Paths,
    /,
    *,
    auto_stop: Flag = False,
    plain: Flag = False,
    poll: float | None = None,
    rule: RuleOptions = NO_OPTIONS,
) -> int | None:
    """Watch running jobs. This is what `esmon PATH...` does.

    Parameters
    ----------
    paths
        Log folders or files. Runs that appear later are found too.
    auto_stop
        Ask a job to stop when the rule fires. Without it, nothing is written.
    plain
        Print one line an event, in place of the dashboard.
    poll
        Look every so many seconds, and do without file notifications.
    """
    from esmon.monitor.live import Monitor

    if poll is not None and not 0 < poll < math.inf:
        raise EsmonError(f"poll must be a number of seconds above 0, not {poll:g}")
    base, overrides = rule.with_settings(paths)
    return show(Monitor(paths, base, auto_stop, poll, overrides), " ".join(map(str, paths)), plain)


def is_plain(asked: bool) -> bool:
    return asked or not sys.stdout.isatty()


def show(monitor: "Monitor", title: str, plain: bool) -> int | None:
    if is_plain(plain):
        print_events(monitor, title)
        return 0
    from esmon.cli.dashboard import open_dashboard

    return open_dashboard(monitor, title)


def print_events(monitor: "Monitor", title: str) -> None:
    from esmon.monitor.snapshot import Snapshot
    from esmon.report.plain import changes

    shown = Snapshot()

    def say(line: str) -> None:
        print(time.strftime("%F %T"), printable(line), flush=True)

    def publish(snapshot: Snapshot) -> None:
        nonlocal shown
        for line in changes(shown, snapshot):
            say(line)
        shown = snapshot

    say(f"watching {title}; {monitor.rule}; auto-stop {'ON' if monitor.armed else 'OFF'}")
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        monitor.run(publish)
    finally:
        signal.signal(signal.SIGTERM, handler)
