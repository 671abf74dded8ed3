"""From the text of `--task` to a task."""

import importlib
import multiprocessing
import sys
from pathlib import Path

from esmon.errors import EsmonError
from esmon.train import arrays
from esmon.train.perceptron import WIDTH
from esmon.train.randomness import seed_all
from esmon.train.task import Task


def load(name: str, width: int | None = None, label_noise: float = 0) -> Task:
    """`digits`, `data.npz`, `module:function` or `file.py:function`."""
    if name == "digits":
        from esmon.train import digits  # scikit-learn takes a second to import

        return digits.task(width or WIDTH, label_noise)
    if name.lower().endswith(".npz"):
        return arrays.task(name, width or WIDTH)
    source, _, function = name.rpartition(":")
    if not source or not function:
        raise EsmonError(f"--task must be digits, an .npz file or module:function, not {name!r}")
    if width:
        raise EsmonError("--width is for the built-in model, and your task has its own")
    folder, module = (Path(source).parent, Path(source).stem) if source.endswith(".py") else (Path(), source)
    sys.path.insert(0, str(folder.absolute()))  # as python does; an installed command does not
    try:
        make = getattr(importlib.import_module(module), function, None)
    except ImportError as error:
        raise EsmonError(f"cannot import {source}: {error}") from None
    if not callable(make):
        raise EsmonError(f"{source} has no function {function!r}")
    # Or else each of a loader's workers would import them anew, in every epoch.
    multiprocessing.set_forkserver_preload([__name__, module])
    seed_all(0)  # a random split must be the same on every rank, after a resume, and under any --seed
    if not isinstance(task := make(), Task):
        raise EsmonError(f"{name} must return an esmon.train.Task, not a {type(task).__name__}")
    return task
