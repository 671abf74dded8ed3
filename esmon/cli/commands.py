"""The commands. Each is a module with a SUMMARY, EXAMPLES, `declare(parser)` and `run(given)`.

Running one imports only its module. Help and completion import them all, so each keeps its heavy imports
inside `run`.
"""

from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from esmon.cli.parser import Parser

NAMES = (
    *("watch", "audit", "calibrate", "replay", "export"),
    *("stop", "run", "train", "tune", "demo", "completion"),
)
_MODULES = {"run": "launch"}  # a module named `run` would hide `esmon.cli.run`


def run(arguments: Sequence[str]) -> int | None:
    try:
        command, given = parse(arguments)
    except SystemExit:  # how argparse ends --help and --version
        return 0
    status: int | None = command.run(given)
    return status


def parse(arguments: Sequence[str]) -> tuple[ModuleType, Namespace]:
    if not arguments or arguments[0] in ("-h", "--help"):
        overview().parse_args(["--help"])
    name, *words = arguments if arguments[0] in NAMES else ["watch", *arguments]
    command = module(name)
    parser = Parser(f"esmon {name}", command.SUMMARY, command.EXAMPLES)
    command.declare(parser)
    return command, parser.parse(words)


def module(name: str) -> ModuleType:
    return import_module(f"esmon.cli.{_MODULES.get(name, name)}")


def overview() -> Parser:
    """All the commands in one parser, for the main help and for completion."""
    parser = Parser(
        "esmon",
        "Watch training logs, stop jobs at the right time, and keep their best weights.",
        [module(name).EXAMPLES[0] for name in ("demo", "watch", "audit", "stop")],
        usage="esmon PATH... | esmon COMMAND [OPTIONS]",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND [OPTIONS]")
    for name in NAMES:
        command = module(name)
        command.declare(commands.add_parser(name, help=command.SUMMARY))
    return parser
