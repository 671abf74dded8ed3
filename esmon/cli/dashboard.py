"""Opens the dashboard, and lends it what only the command line may do."""

from esmon.monitor.live import Monitor
from esmon.tui.app import Dashboard


def open_dashboard(monitor: Monitor, title: str) -> int | None:
    dashboard = Dashboard(monitor, title=title)
    dashboard.run()
    return dashboard.return_code
