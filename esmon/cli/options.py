"""The arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from esmon.cli import config
from esmon.cli.amounts import positive_seconds
from esmon.settings import Framework, Mode, Override, Rule


def add_paths(parser: ArgumentParser, help: str = "Log folders or files.", name: str = "PATH") -> None:
    parser.usage = f"%(prog)s {name}... [OPTIONS]"
    parser.add_argument("paths", metavar=name, nargs="+", type=Path, help=help)


def add_logdir(parser: ArgumentParser, help: str) -> None:
    parser.usage = "%(prog)s LOGDIR [OPTIONS]"
    parser.add_argument("logdir", metavar="LOGDIR", type=Path, help=help)


def add_ascii(parser: ArgumentParser) -> None:
    parser.add_argument("--ascii", action="store_true", help="Draw the dashboard with ASCII characters only.")


def add_poll(parser: ArgumentParser) -> None:
    help = "Look every so many seconds, and do without file notifications."
    parser.add_argument("--poll", metavar="SECONDS", type=positive_seconds, help=help)


def add_rule(parser: ArgumentParser) -> None:
    """Values stay as typed, and None unless given: `config` reads them, like those of variables and files."""
    add = parser.add_argument_group("rule").add_argument
    add(
        "--metric",
        metavar="NAME",
        help="The series to judge. Default: the job's own, else a validation score, else a validation loss.",
    )
    add("--mode", choices=get_args(Mode), help="Whether lower or higher is better. Default: from the name.")
    add("--patience", metavar="N", help="Evaluations in a row without an improvement, or auto (the default).")
    add(
        "--min-delta",
        metavar="GAIN",
        help="The least gain that counts as an improvement: 0.001, or 0.1%% of the best.",
    )
    add("--warmup", metavar="N", help="First evaluations that use up no patience.")
    add("--test-is-validation", action="store_true", default=None, help="Allow judging by a test-set metric.")
    add("--like", choices=get_args(Framework), help="Reproduce that framework's own stop and best.")
    add(
        "--on-plateau",
        choices=("stop", "cut-lr"),
        help="When the rule fires: stop (the default), or cut the learning rate first.",
    )
    add("--lr-factor", metavar="SHARE", help="What each cut multiplies the rate by. Default: 0.5.")
    add("--lr-floor", metavar="SHARE", help="The share of the rate at which cutting ends. Default: 1/1024.")


def rule_flags(given: Namespace) -> dict[str, object]:
    return {name: value for name in config.NAMES if (value := getattr(given, name)) is not None}


def rules(given: Namespace, logs: Sequence[Path]) -> tuple[Rule, tuple[Override, ...]]:
    """From the flags, the environment and the settings file."""
    return config.load(rule_flags(given), logs)
