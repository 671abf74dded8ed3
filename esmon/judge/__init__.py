"""Runs to verdicts. Nothing here reads or writes."""

from esmon.judge.rule import judge

__all__ = ["judge"]
