"""What one version of a long series leaves to the next, which begins with the same points."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esmon.growing import Arrays, Growing

type Flags = NDArray[np.bool_]
type Ints = NDArray[np.int64]


class Lineage:
    """Gives what it would with no memory, but works on the new points alone. Any thread may ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._flagged: tuple[Hashable, Flags] | None = None
        self._pruned: tuple[Flags, Growing, Lineage] | None = None
        self._reduced: dict[Hashable, tuple[Ints, NDArray[Any]]] = {}

    def flags(self, cause: Hashable, make: Callable[[], Flags]) -> Flags:
        """Flags for the first few points, which stay as they are while their cause does."""
        known = self._flagged
        if not known or known[0] != cause:
            known = self._flagged = cause, make()
        return known[1]

    def without(self, columns: Arrays, flags: Flags) -> tuple[Arrays, Lineage]:
        """The points that are not flagged, and their own lineage."""
        with self._lock:
            if not self._pruned or not np.array_equal(flags[: len(self._pruned[0])], self._pruned[0]):
                self._pruned = flags[:0], Growing(), Lineage()
            known, kept, lineage = self._pruned
            stays = ~flags[len(known) :]
            kept.extend([column[len(known) :][stays] for column in columns])
            self._pruned = flags, kept, lineage
            return kept.first(kept.length), lineage

    def reduced(self, how: np.ufunc, values: NDArray[Any], edges: Ints) -> NDArray[Any]:
        """A result for each stretch between two rising edges."""
        key = how, int(edges[1])  # two series of evaluations may cut the values in two ways
        old_edges, old = self._reduced.get(key, (edges[:1], values[:0]))
        shared = min(len(old_edges), len(edges))
        differs = np.append(old_edges[1:shared] != edges[1:shared], True)
        same = int(differs.argmax())
        results = np.concatenate((old[:same], how.reduceat(values[: edges[-1]], edges[same:-1])))
        self._reduced[key] = edges, results
        return results
