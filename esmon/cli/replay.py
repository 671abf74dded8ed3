import sys

from esmon.cli.options import NO_OPTIONS, Flag, Paths, RuleOptions
from esmon.errors import EsmonError


def replay(paths: Paths, /, *, ascii: Flag = False, rule: RuleOptions = NO_OPTIONS) -> int | None:
    """Play old logs back in the dashboard, with each verdict as it was known then. Never writes.

    Parameters
    ----------
    paths
        Log folders or files.
    ascii
        Draw with ASCII characters only.
    """
    from esmon.cli.dashboard import parse_rule, show
    from esmon.monitor.replay import Replay
    from esmon.tui.desk import Shell
    from esmon.tui.transport import Transport

    base, overrides = rule.with_settings(paths)
    if not sys.stdout.isatty():
        raise EsmonError("replay needs a terminal; esmon audit prints the verdicts")
    source = Replay(paths, base, overrides)
    shell = Shell(parse_rule)
    return show(source, lambda desk: Transport(desk, source, shell), " ".join(map(str, paths)), ascii)
