"""The `esmon` program."""

import gc
import os
import sys

# These read, print and end. They do no linear algebra, start no other program and leave nothing to clean up.
_ONE_SHOT = ("audit", "calibrate", "export")


def main() -> None:
    is_one_shot = len(sys.argv) > 1 and sys.argv[1] in _ONE_SHOT
    if is_one_shot:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a spinning thread a core
    # Starting up and reading make many objects, and little garbage. A dashboard needs its pauses short.
    gc.set_threshold(200_000 if is_one_shot else 20_000)
    from esmon.cli import run

    status = run(sys.argv[1:])
    if is_one_shot:
        gc.freeze()  # spares the collections at exit
    sys.exit(status)


if __name__ == "__main__":
    main()
