"""Watch training logs, stop jobs at the right time, and keep their best weights."""
