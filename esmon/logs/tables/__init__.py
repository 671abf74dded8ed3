"""Logs kept as text: delimited tables and JSON."""

from esmon.logs.tables.reader import TableReader

__all__ = ["TableReader"]
