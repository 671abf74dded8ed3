"""The command line. A command's module is imported only when it runs."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from esmon.errors import EsmonError
from esmon.report.text import printable

# Each command, and the examples that its help shows.
COMMANDS = {
    "watch": (
        "esmon runs",
        "esmon runs --auto-stop --patience 5",
        "esmon runs --auto-stop --plain --on-stop ./alert.sh",
    ),
    "audit": (
        "esmon audit runs",
        "esmon audit runs --html audit.html --cost-per-hour 32",
        "esmon audit runs --json --fail-on diverged",
    ),
    "calibrate": ("esmon calibrate runs --max-regret 1%",),
    "replay": ("esmon replay runs --patience 10",),
    "export": ("esmon export runs",),
    "stop": ("esmon stop runs/a --wait", "esmon stop runs/a --cancel"),
    "run": ("esmon run lightning_logs --patience 10 -- python train.py",),
    "train": ("esmon train runs/a", "esmon train runs/b --lr 0.05 --patience 5"),
    "tune": ("esmon tune runs/search",),
    "demo": ("esmon demo",),
    "completion": ("esmon completion bash",),
}
_MODULES = {"run": "launch"}  # a module named `run` would hide the function below


def _listed(examples: Sequence[str]) -> str:
    return "Examples:\n\n" + "\n".join(f"- `{example}`" for example in examples)


app = App(
    name="esmon",
    help="Watch training logs, stop jobs at the right time, and keep their best weights.",
    help_epilogue=_listed([COMMANDS[name][0] for name in ("demo", "watch", "audit", "stop")]),
    usage="esmon PATH... | esmon COMMAND [OPTIONS]",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for place, (name, examples) in enumerate(COMMANDS.items()):
    function = f"esmon.cli.{_MODULES.get(name, name)}:{name}"
    app.command(function, name=name, sort_key=place, help_epilogue=_listed(examples))


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    if arguments and arguments[0] not in app:
        arguments = ["watch", *arguments]
    if not arguments or arguments[0] in app.help_flags:
        for name in COMMANDS:
            app[name]  # loads it, for the first line of its help
    try:
        status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (EsmonError, CycloptsError) as error:
        print(f"esmon: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `esmon export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status or 0
