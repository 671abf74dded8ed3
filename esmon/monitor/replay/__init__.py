"""Plays old logs back: the `player` moves a `reel` for each run through that run's `past`."""

from esmon.monitor.replay.player import Frame, Replay

__all__ = ["Frame", "Replay"]
