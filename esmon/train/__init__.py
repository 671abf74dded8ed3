"""The torch harness."""

from esmon.train.loop import Result, fit

__all__ = ["Result", "fit"]
