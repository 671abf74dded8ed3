"""Joins logs, control files and the judge: once (`audit`), as they grow (`live`) or in `replay`."""
