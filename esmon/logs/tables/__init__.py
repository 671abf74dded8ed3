"""Logs kept as text: delimited tables."""

from esmon.logs.tables.reader import TableReader

__all__ = ["TableReader"]
