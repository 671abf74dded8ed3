"""A job's side, once for all frameworks: log, keep the best weights, honour requests, restore.

Start at `Keeper`. What it needs of torch is in `esmon.keeper.pytorch`, which nothing here imports.
"""

from esmon.keeper.best import Best, Weights, direction_of
from esmon.keeper.claim import refuse_if_alive, writing_to
from esmon.keeper.keeper import Keeper
from esmon.keeper.ranks import ALONE, Ranks, on_first

__all__ = [
    "ALONE",
    "Best",
    "Keeper",
    "Ranks",
    "Weights",
    "direction_of",
    "on_first",
    "refuse_if_alive",
    "writing_to",
]
