"""Joins logs, control files and the judge into frozen snapshots."""
