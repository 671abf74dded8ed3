"""`esmon completion`: a script that teaches a shell the commands and their options."""

from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from esmon.cli import commands

SUMMARY = "Print a completion script for a shell."
EXAMPLES = (
    "source <(esmon completion bash)",
    'eval "$(esmon completion zsh)"',
    "esmon completion fish | source",
)

# shtab expects a command first. These offer files too, for `esmon PATH...` and for a job's command.
_FILES_TOO = {
    "bash": "complete -o default -F _shtab_esmon esmon",
    "zsh": "functions[_shtab_esmon]+='; (( compstate[nmatches] )) || _files'",
    "fish": "complete -c esmon --force-files",
}


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=tuple(_FILES_TOO), help="The shell that will read it.")


def run(given: Namespace) -> None:
    import shtab

    parser = commands.overview()
    _annotate(parser)
    print(shtab.complete(parser, given.shell), _FILES_TOO[given.shell], sep="\n")


def _annotate(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if action.type is Path:
            vars(action)["complete"] = "file"
        elif action.nargs == REMAINDER:  # zsh would offer no option after `esmon run LOGDIR`
            action.nargs = "+"
        elif isinstance(action.choices, dict):
            for command in action.choices.values():
                _annotate(command)
