"""Runs to verdicts. Nothing here reads or writes."""
