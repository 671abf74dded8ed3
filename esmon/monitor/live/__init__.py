"""Follows running jobs, and stops them.

The `loop` makes `rounds` of a `roster` of runs. Each is `watched`: the `occupant` of its folder, that job's
`pulse`, and the `judging` of its log together say what may be asked of it.
"""

from esmon.monitor.live.loop import Monitor

__all__ = ["Monitor"]
