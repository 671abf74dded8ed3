"""The torch harness. `fit`, in harness.py, is the place to start."""

from esmon.train.harness import Result, fit
from esmon.train.scoring import Mean
from esmon.train.task import Task

__all__ = ["Mean", "Result", "Task", "fit"]
