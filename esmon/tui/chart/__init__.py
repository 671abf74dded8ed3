"""Braille line charts. Nothing here knows about runs or rules."""
