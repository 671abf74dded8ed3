"""Shows a running monitor: on the dashboard, or as one line an event."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from esmon.monitor.live import Monitor


def is_plain(asked: bool) -> bool:
    return asked or not sys.stdout or not sys.stdout.isatty()


def show(
    monitor: Monitor, title: str, plain: bool, ascii: bool = False, has_hooks: bool = False
) -> int | None:
    if is_plain(plain):
        _print_events(monitor, title, only_prints=not monitor.armed and not has_hooks)
        return 0
    from esmon.cli.dashboard import open_dashboard

    return open_dashboard(monitor, title, ascii=ascii)


def _print_events(monitor: Monitor, title: str, only_prints: bool) -> None:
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
