"""Decodes records by the thousand, by recognising them as ones that were decoded before.

A record is a head (time and step) and a body (the summary). Under one tag, bodies differ in the value's
bytes alone. So a body that `decoding` has explained, with its values blanked, becomes a template, and
templates whose values lie at the same distances from the end share a layout. Bodies are gathered as the rows
of a matrix and blanked likewise; a hash picks a template for each, and a comparison of every byte confirms
it. Times, steps and values are then cut out as columns.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from esmon.logs.events.checksums import CHECKSUM, HEADER, at_every_byte
from esmon.logs.events.columns import Names, Rows
from esmon.logs.events.decoding import BULKY, SINGLE_FORMATS, Event, MalformedError, decode
from esmon.logs.events.framing import Single
from esmon.logs.events.heads import Heads, are_media, read_heads
from esmon.logs.events.stretches import Stretch
from esmon.series import Flags, Floats, Ints

_MAX_LAYOUTS = 32
_MAX_TEMPLATE_BYTES = 1 << 23
_MAX_NAMES = 100_000
_MIXER = 0x9E3779B97F4A7C15  # odd, with well-spread bits
_FEW = 16  # so few records are quicker to decode one by one

type Holes = tuple[tuple[int, str], ...]  # each value's distance from the body's end, and its struct format
type Words = NDArray[np.uint64]


class _Index:
    """Finds hashes by their top bits, and by bisection the few that share those."""

    def __init__(self, hashes: Words) -> None:
        self._hashes = hashes
        self._order = hashes.argsort()
        bits = max(len(hashes).bit_length() + 4, 14)
        self._shift = 64 - bits
        self._slots = np.zeros(1 << bits, np.int64)
        self._slots[hashes >> self._shift] = np.arange(len(hashes))

    def find(self, hashes: Words) -> Ints:
        """Where each hash is among the known ones; anywhere, if it is not."""
        found = self._slots.take((hashes >> self._shift).view(np.int64))
        missed = (self._hashes.take(found) != hashes).nonzero()[0]
        ranks = self._hashes.searchsorted(hashes[missed], sorter=self._order)
        found[missed] = self._order.take(ranks, mode="clip")
        return found


class _Table:
    """A layout's templates as arrays: one row each, padded on the left with zeros."""

    def __init__(self, holes: Holes, templates: dict[bytes, list[int]]) -> None:
        self._holes = holes
        self._sizes = np.array(list(map(len, templates)))
        self._width = -(-int(self._sizes.max()) // 8) * 8
        self._rows = self._padded(templates)
        self._labels = np.array(list(templates.values()))
        sizes = sorted(set(map(len, templates)))
        self._masks = self._padded(_blanked(b"\xff" * size, holes) for size in sizes)
        self._mask_by_size = np.full(self._width + 2, -1)
        self._mask_by_size[sizes] = range(len(sizes))
        self._factors = np.full(self._width // 8, _MIXER, np.uint64).cumprod()
        self._index = _Index(self._hash(self._rows))

    def match(self, stretch: Stretch, heads: Heads, unread: Flags) -> Rows | None:
        """The points of the unread records that fit a template; marks those as read."""
        masks = self._mask_by_size.take(heads.sizes, mode="clip")
        if (records := _where(unread & (masks >= 0) & (heads.ends >= self._width))) is None:
            return None
        bodies = at_every_byte(stretch.block, f"V{self._width}")[heads.ends[records] - self._width]
        rows = self._masks.take(masks[records], axis=0)
        rows &= bodies.view(np.uint64).reshape(rows.shape)
        templates = self._index.find(self._hash(rows))
        fits = self._sizes.take(templates) == heads.sizes[records]
        fits[(rows != self._rows.take(templates, axis=0)).ravel().nonzero()[0] // rows.shape[1]] = False
        unread[records] = ~fits
        if (fitting := _where(fits)) is None:
            return None

        def for_each_point[T: np.generic](column: NDArray[T]) -> NDArray[T]:
            chosen = column[records][fitting]
            return chosen.repeat(len(self._holes)) if len(self._holes) > 1 else chosen

        labels = self._labels.take(templates[fitting], axis=0).ravel()
        steps, times = for_each_point(heads.steps), for_each_point(heads.times)
        return Rows(for_each_point(stretch.offsets), labels, steps, times, self._values(bodies[fitting]))

    def _values(self, bodies: NDArray[np.void]) -> Floats:
        single = all(form in SINGLE_FORMATS for _, form in self._holes)
        values: Floats = np.empty((len(bodies), len(self._holes)), "f4" if single else "f8")
        for index, (distance, form) in enumerate(self._holes):
            values[:, index] = bodies.getfield(form, self._width - distance)
        return values.ravel()

    def _padded(self, bodies: Iterable[bytes]) -> Words:
        padded = b"".join(body.rjust(self._width, b"\0") for body in bodies)
        return np.frombuffer(padded, np.uint64).reshape(-1, self._width // 8)

    def _hash(self, rows: Words) -> Words:
        mixed = rows >> 29  # a product alone would all but lose a word's top byte
        mixed ^= rows
        hashes: Words = mixed @ self._factors
        return hashes


class _Layout:
    def __init__(self, holes: Holes) -> None:
        self._holes = holes
        self._templates: dict[bytes, list[int]] = {}  # to their values' labels

    def add(self, body: bytes, labels: list[int]) -> bool:
        """Returns whether it was new."""
        template = _blanked(body, self._holes)
        if template in self._templates:
            return False
        self._templates[template] = labels
        vars(self).pop("table", None)
        return True

    @cached_property
    def table(self) -> _Table:
        return _Table(self._holes, self._templates)


class Layouts:
    """What has been learnt so far. It holds for any file, but serves one thread."""

    def __init__(self) -> None:
        self.names = Names()
        self._layouts: dict[tuple[Holes, int], _Layout] = {}
        self._template_bytes = 0

    @property
    def full(self) -> bool:
        """Whether it is time to start afresh, lest a long watch or an odd file make it slow or large."""
        return (
            len(self._layouts) >= _MAX_LAYOUTS
            or self._template_bytes >= _MAX_TEMPLATE_BYTES
            or len(self.names.by_number) >= _MAX_NAMES
        )

    def read(self, stretch: Stretch) -> Iterator[Rows | Single]:
        """Yield the records, in no order. Those that fit no template are decoded singly, and learnt from."""
        unread = np.ones(len(stretch.offsets), bool)
        heads = read_heads(stretch) if len(unread) > _FEW else None
        if heads and len(long := (heads.sizes > BULKY).nonzero()[0]) > _FEW:
            unread[long] = ~are_media(stretch, heads.ends[long], heads.sizes[long])
        untried = set(self._layouts.values())
        thoroughness = _FEW
        while len(rest := unread.nonzero()[0]):
            if heads and untried and len(rest) > _FEW:
                yield from filter(None, (layout.table.match(stretch, heads, unread) for layout in untried))
                untried = set()
                continue
            # A loop's tags come in turn, so take records in a row while they teach; else ever further apart.
            at = idle = 0
            while at < len(rest):
                index = rest.item(at)
                unread[index] = False
                start, end = stretch.bounds[index : index + 2].tolist()
                event, changed = self._decode(stretch.block[start + HEADER : end - CHECKSUM].tobytes())
                yield Single(stretch.offsets.item(index), event)
                if changed:
                    untried.add(changed)
                idle = 0 if changed else idle + 1
                at += 1 + idle * idle // thoroughness
            thoroughness *= 4

    def _decode(self, data: bytes) -> tuple[Event | None, _Layout | None]:
        """Also returns the layout that has learnt from the event, if any."""
        try:
            event = decode(data, 0, len(data))
        except MalformedError:
            return None, None
        return event, self._learn(data, event)

    def _learn(self, data: bytes, event: Event) -> _Layout | None:
        scalars = event.scalars
        holes = tuple((len(data) - s.place, s.format) for s in scalars if s.place and not s.is_foreign)
        if self.full or event.body is None or not 0 < len(holes) == len(scalars):
            return None
        body = data[event.body :]
        # Rows are as wide as the longest template, so very unequal ones are kept apart.
        layout = self._layouts.setdefault((holes, (len(body) // 128).bit_length()), _Layout(holes))
        if not layout.add(body, list(map(self.names.label, scalars))):
            return None
        self._template_bytes += len(body)
        return layout


def _where(flags: Flags) -> Ints | slice | None:
    """An index for the flagged ones, if there are any. All of them cost no copy."""
    count = np.count_nonzero(flags)
    return None if not count else slice(None) if count == len(flags) else flags.nonzero()[0]


def _blanked(body: bytes, holes: Holes) -> bytes:
    blank = bytearray(body)
    for distance, form in holes:
        struct.pack_into(form, blank, len(body) - distance, 0)
    return bytes(blank)
