"""`esmon replay`: the dashboard on old logs."""

import sys
from argparse import ArgumentParser, Namespace

from esmon.cli import config, options
from esmon.errors import EsmonError

SUMMARY = "Play old logs back in the dashboard, with each verdict as it was known then. Never writes."
EXAMPLES = ("esmon replay runs --patience 10",)


def declare(parser: ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_ascii(parser)
    options.add_rule(parser)


def run(given: Namespace) -> int | None:
    from esmon.cli.dashboard import show
    from esmon.monitor.replay import Replay
    from esmon.tui.desk import Shell
    from esmon.tui.transport import Transport

    base, overrides = options.rules(given, given.paths)
    if not sys.stdout.isatty():
        raise EsmonError("replay needs a terminal; esmon audit prints the verdicts")
    source = Replay(given.paths, base, overrides)
    shell, title = Shell(config.parse_rule), " ".join(map(str, given.paths))
    return show(source, lambda desk: Transport(desk, source, shell), title, given.ascii)
