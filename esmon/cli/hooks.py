"""The options that name the user's own commands, for `watch` and `run`."""

from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING

from esmon.cli.amounts import positive_seconds

if TYPE_CHECKING:
    from esmon.monitor.live.hooks import Hooks


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("hooks").add_argument
    add(
        "--on-stop",
        metavar="CMD",
        help="A shell command to run once when a stop is requested. The facts are in ESMON_* variables.",
    )
    add("--on-finding", metavar="CMD", help="A shell command to run once for each finding in a live run.")
    add(
        "--hook-timeout",
        metavar="SECONDS",
        type=positive_seconds,
        default=60,
        help="When such a command is ended. Default: %(default)s.",
    )


def opened(given: Namespace) -> AbstractContextManager[Hooks | None]:
    if not given.on_stop and not given.on_finding:
        return nullcontext()
    from esmon.monitor.live.hooks import Hooks

    return closing(Hooks(given.on_stop, given.on_finding, given.hook_timeout))
