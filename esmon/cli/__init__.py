"""The command line. A command's module is imported only when it runs."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from esmon.errors import EsmonError
from esmon.report.text import printable

COMMANDS = ("watch", "audit", "calibrate", "replay", "export", "stop", "train", "tune", "demo")

app = App(
    name="esmon",
    help="Watch training logs, stop jobs at the right time, and keep their best weights.",
    usage="esmon PATH... | esmon COMMAND [OPTIONS]",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for command in COMMANDS:
    app.command(f"esmon.cli.{command}:{command}", name=command)
app.command("esmon.cli.launch:run", name="run")


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    if arguments and arguments[0] not in app:
        arguments = ["watch", *arguments]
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


def main() -> None:
    sys.exit(run(sys.argv[1:]))
