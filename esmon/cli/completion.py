"""`esmon completion`: a script that teaches a shell the commands and their options."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from esmon.cli import commands

SUMMARY = "Print a completion script. In bash: `source <(esmon completion bash)`."
EXAMPLES = ("esmon completion bash",)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="The shell that will read it.")


def run(given: Namespace) -> None:
    import shtab

    parser = commands.overview()
    for command in parser._actions[-1].choices.values():  # type: ignore[union-attr]
        for action in command._actions:
            if action.type is Path:
                action.complete = shtab.FILE
    print(shtab.complete(parser, given.shell))
