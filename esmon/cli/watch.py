import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from esmon.cli.options import NO_OPTIONS, Flag, Paths, RuleOptions
from esmon.errors import EsmonError

if TYPE_CHECKING:
    from esmon.monitor.hooks import Hooks
    from esmon.monitor.live import Monitor


@Parameter(name="*", group=Group("Hooks"))
@dataclass(frozen=True)
class HookOptions:
    """
    Parameters
    ----------
    on_stop
        A shell command to run once when a stop is requested. The facts are in ESMON_* variables.
    on_finding
        A shell command to run once for each finding in a live run.
    hook_timeout
        Seconds after which such a command is ended.
    """

    on_stop: Annotated[str | None, Parameter(metavar="CMD")] = None
    on_finding: Annotated[str | None, Parameter(metavar="CMD")] = None
    hook_timeout: float = 60

    @contextmanager
    def opened(self) -> "Iterator[Hooks | None]":
        check_seconds("hook-timeout", self.hook_timeout)
        if not self.on_stop and not self.on_finding:
            yield None
            return
        from esmon.monitor.hooks import Hooks

        hooks = Hooks(self.on_stop, self.on_finding, self.hook_timeout)
        try:
            yield hooks
        finally:
            hooks.close()


NO_HOOKS = HookOptions()


def watch(
    paths: Paths,
    /,
    *,
    auto_stop: Flag = False,
    plain: Flag = False,
    ascii: Flag = False,
    poll: float | None = None,
    hooks: HookOptions = NO_HOOKS,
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
    ascii
        Draw the dashboard with ASCII characters only.
    poll
        Look every so many seconds, and do without file notifications.
    """
    from esmon.monitor.live import Monitor

    check_seconds("poll", poll)
    base, overrides = rule.with_settings(paths)
    with hooks.opened() as opened, unwinding_on(signal.SIGTERM, signal.SIGHUP):
        monitor = Monitor(paths, base, auto_stop, poll, overrides, opened)
        return show(monitor, " ".join(map(str, paths)), plain, ascii, has_hooks=bool(opened))


def check_seconds(name: str, seconds: float | None, zero: bool = False) -> None:
    if seconds is not None and not (0 < seconds < math.inf or (zero and seconds == 0)):
        raise EsmonError(
            f"{name} must be a number of seconds {'from' if zero else 'above'} 0, not {seconds:g}"
        )


def is_plain(asked: bool) -> bool:
    return asked or not sys.stdout or not sys.stdout.isatty()


def show(
    monitor: "Monitor", title: str, plain: bool, ascii: bool = False, has_hooks: bool = False
) -> int | None:
    if is_plain(plain):
        _print_events(monitor, title, only_prints=not monitor.armed and not has_hooks)
        return 0
    from esmon.cli.dashboard import open_dashboard

    return open_dashboard(monitor, title, ascii=ascii)


@contextmanager
def unwinding_on(*numbers: signal.Signals) -> Iterator[None]:
    """End as by Ctrl-C, with every clean-up run, but with status 0. A signal that nohup ignores stays so."""
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]

    def unwind(*_: object) -> None:
        for number in taken:  # a closing terminal sends two, and the second would cut the clean-up short
            signal.signal(number, signal.SIG_IGN)
        sys.exit(0)

    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _print_events(monitor: "Monitor", title: str, only_prints: bool) -> None:
    from esmon.monitor.snapshot import Snapshot
    from esmon.report.outlet import Outlet
    from esmon.report.plain import Narrator

    narrator = Narrator()
    outlet = Outlet(sys.stdout, "%F %T ", on_closed=monitor.close if only_prints else None)

    def publish(snapshot: Snapshot) -> None:
        for line in narrator.changes(snapshot):
            outlet.say(line)

    try:
        outlet.say(f"watching {title}; {monitor.rule}; auto-stop {'ON' if monitor.armed else 'OFF'}")
        monitor.run(publish)
    finally:
        outlet.close()
