"""The command line."""

import os
import sys
from collections.abc import Sequence

from esmon.cli import commands
from esmon.errors import EsmonError
from esmon.report.text import printable


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        status = commands.run(arguments)
        sys.stdout.flush()
    except EsmonError as error:
        print(f"esmon: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `esmon export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status or 0
