"""The frame around each event, and its checksums.

A record is an 8-byte length, the length's checksum, the data, and the data's checksum. A checksum is a
CRC32C, "masked" by a rotation and an addition.
"""

import struct
from collections.abc import Iterable
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import DTypeLike, NDArray

from esmon.series import Ints

LENGTH = 8
CHECKSUM = 4
HEADER = LENGTH + CHECKSUM
FRAME = HEADER + CHECKSUM

_MASK = 0xA282EAD8
# Data followed by `its CRC ^ _REWIND` has a CRC of 0, like no data at all.
_REWIND = 0x9BE09BAB


def checksum(pieces: Iterable[bytes]) -> bytes:
    """The checksum of the joined pieces, as it is stored."""
    crc = 0
    for piece in pieces:
        crc = google_crc32c.extend(crc, piece)
    return _stored(crc)


def _stored(crc: int) -> bytes:
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF)


def framed(data: bytes) -> bytes:
    """A whole record."""
    length = struct.pack("<Q", len(data))
    return length + checksum([length]) + data + checksum([data])


def claimed_length(header: bytes) -> int | None:
    """The length of a record's data, or None if the header is short or fails its checksum."""
    length = header[:LENGTH]
    is_sound = _stored(google_crc32c.value(length)) == header[LENGTH:]
    return int.from_bytes(length, "little") if is_sound else None


def at_every_byte(block: NDArray[np.uint8], dtype: DTypeLike) -> NDArray[Any]:
    """A view whose item i is the `dtype` that starts at byte i, to gather unaligned fields by indexing."""
    kind = np.dtype(dtype)
    return np.ndarray((len(block) - kind.itemsize + 1,), kind, block, 0, (1,))


def all_intact(block: NDArray[np.uint8], bounds: Ints) -> bool:
    """Check the records between `bounds`, which start at 0 with a sound header. Overwrites the checksums.

    Each stored checksum is replaced by the word that takes a running CRC back to its initial state if, and
    only if, the checksum was right. One hardware CRC over the whole block then comes out as 0. One bad
    record is caught exactly as its own check would catch it; several cancel out once in 2**32 times.
    """
    last, end = bounds[-2:].tolist()
    # A joint is one record's last checksum and the next one's header: gathering is slow, at any width.
    joints, places = at_every_byte(block, f"V{FRAME}"), bounds[1:-1] - CHECKSUM
    gathered = joints[places]
    words = gathered.view("<u4").reshape(-1, 4).T
    rotated = np.subtract(words[::3], _MASK, dtype="<u4", order="C")
    words[0], words[3] = (rotated << 15 | rotated >> 17) ^ _REWIND
    joints[places] = gathered
    last_data, last_checksum = block[last + HEADER : end - CHECKSUM], block[end - CHECKSUM : end]
    return (
        google_crc32c.value(block[HEADER : last + HEADER]) == 0
        and not np.count_nonzero(words[2])  # the upper halves of the lengths
        and checksum([last_data.tobytes()]) == last_checksum.tobytes()
    )
