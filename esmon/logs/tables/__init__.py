"""Logs kept as text: delimited tables and JSON."""
