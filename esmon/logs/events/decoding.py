"""Decodes one event by walking its protobuf fields.

The generated `event_pb2` cannot do this job: it needs a whole record in memory, rejects a tag that is not
UTF-8, and does not tell where a value lies, which is what `layouts` learns from.

A field's key is its number times 8 plus its wire type; the numbers are those of TensorBoard's event.proto,
summary.proto and tensor.proto.
"""

import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from esmon.logs.events.view import FileView

type Data = bytes | FileView
type Span = tuple[int, int]
type Number = tuple[float, str, int | None]  # a Scalar's value, format and place

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5

WALL_TIME, STEP = 1 << 3 | _FIXED64, 2 << 3 | _VARINT  # Event
SUMMARY, _SESSION_LOG = 5 << 3 | _SIZED, 7 << 3 | _SIZED
_STATUS, _START = 1 << 3 | _VARINT, 1  # SessionLog
VALUE = 1 << 3 | _SIZED  # Summary
TAG, _SIMPLE_VALUE = 1 << 3 | _SIZED, 2 << 3 | _FIXED32  # Summary.Value
_NODE_NAME, _TENSOR, _METADATA = 7 << 3 | _SIZED, 8 << 3 | _SIZED, 9 << 3 | _SIZED
_PLUGIN_DATA = _PLUGIN_NAME = 1 << 3 | _SIZED  # SummaryMetadata, and its PluginData
_DTYPE, _SHAPE, _CONTENT = 1 << 3 | _VARINT, 2 << 3 | _SIZED, 4 << 3 | _SIZED  # TensorProto
_DIM, _DIM_SIZE = 2 << 3 | _SIZED, 1 << 3 | _VARINT  # TensorShapeProto, and its Dim

# A value holds one thing. If that is an image, a histogram, audio or a tensor, and bulky, it is no scalar.
MEDIA = (4 << 3 | _SIZED, 5 << 3 | _SIZED, 6 << 3 | _SIZED, _TENSOR)
BULKY = 128  # bytes

_SCALARS = b"scalars"  # the plugin's name
SINGLE_FORMATS = ("<f", "<e")  # those whose every value a float32 holds

_BFLOAT16 = 14
# By dtype: the struct format of one element, and the field that lists elements when there is no content.
_ELEMENTS = {
    1: ("<f", 5),
    2: ("<d", 6),
    3: ("<i", 7),
    4: ("<B", 7),
    5: ("<h", 7),
    6: ("<b", 7),
    9: ("<q", 10),
    10: ("<?", 11),
    _BFLOAT16: ("<e", 13),  # as wide as a half, and listed with them
    17: ("<H", 7),
    19: ("<e", 13),
    22: ("<I", 16),
    23: ("<Q", 17),
}


class MalformedError(Exception):
    """The bytes are not an event."""


class Scalar(NamedTuple):
    name: str
    plugin: bytes | None  # None for a tensor that leaves this to its tag's first event
    value: float
    format: str
    place: int | None  # where the value lies in that struct format; None if it is stored in another way

    @property
    def is_foreign(self) -> bool:
        """Whether it belongs to another plugin, and only looks like a scalar."""
        return self.plugin not in (_SCALARS, None)


class Event(NamedTuple):
    time: float
    step: int
    scalars: list[Scalar]
    is_start: bool
    body: int | None  # where the summary begins, if it ends the record and is all that it holds


def decode(data: Data, start: int, end: int) -> Event:
    """The event between two offsets. Only the bytes that lead to scalars are looked at."""
    time, step, is_start, body = math.nan, 0, False, None
    scalars = []
    payloads = 0
    for key, (low, high) in _fields(data, start, end):
        if key == WALL_TIME:
            (time,) = struct.unpack("<d", data[low:high])
        elif key == STEP:
            step = (_varint(data, low, high)[0] + 2**63) % 2**64 - 2**63
        elif key >> 3 <= 2:
            raise MalformedError
        else:
            payloads += 1
            if key == SUMMARY:
                for inner, span in _fields(data, low, high):
                    if inner == VALUE and (scalar := _scalar(data, span)):
                        scalars.append(scalar)
                body = start if payloads == 1 and high == end else None
            elif key == _SESSION_LOG:
                is_start = _integer(data, (low, high), _STATUS) == _START
        start = high
    return Event(time, step, scalars, is_start, body)


def _scalar(data: Data, value: Span) -> Scalar | None:
    parts = {}
    for key, span in _fields(data, *value):
        if key in MEDIA and span[1] - span[0] >= BULKY:
            return None
        parts[key] = span
    number: Number
    plugin: bytes | None
    if _SIMPLE_VALUE in parts:
        place = parts[_SIMPLE_VALUE][0]
        number = struct.unpack("<f", data[place : place + 4])[0], "<f", place
        plugin = _SCALARS
    elif _TENSOR in parts and (element := _only_element(data, parts[_TENSOR])):
        number = element
        plugin = _bytes(data, _find(data, parts.get(_METADATA), _PLUGIN_DATA, _PLUGIN_NAME)) or None
    else:
        return None
    name = _bytes(data, parts.get(TAG) or parts.get(_NODE_NAME)).decode(errors="backslashreplace")
    return Scalar(name, plugin, *number)


def _only_element(data: Data, tensor: Span) -> Number | None:
    """The number in a tensor that holds just one."""
    parts = dict(_fields(data, *tensor))
    dtype = _varint(data, *parts[_DTYPE])[0] if _DTYPE in parts else 0
    dims = (span for key, span in _fields(data, *parts.get(_SHAPE, (0, 0))) if key == _DIM)
    if dtype not in _ELEMENTS or any(_integer(data, dim, _DIM_SIZE) != 1 for dim in dims):
        return None
    form, listing = _ELEMENTS[dtype]
    width = struct.calcsize(form)
    span = parts.get(_CONTENT) or next((span for key, span in parts.items() if key >> 3 == listing), None)
    place = None
    if span is None:
        stored = bytes(width)  # elements that are left out are zero
    elif _CONTENT in parts or form in ("<f", "<d"):
        if span[1] - span[0] != width:
            return None
        stored, place = _bytes(data, span), span[0]
    else:
        stored = (_varint(data, *span)[0] % 256**width).to_bytes(width, "little")
    if dtype == _BFLOAT16:  # the upper half of a float32
        return struct.unpack("<f", bytes(2) + stored)[0], "<f", None
    return float(struct.unpack(form, stored)[0]), form, place


def _fields(data: Data, at: int, end: int) -> Iterator[tuple[int, Span]]:
    """Each field's key, and the span of its content."""
    while at < end:
        if (key := data[at]) < 0x80:
            at += 1
        else:
            key, at = _varint(data, at, end)
        wire_type = key & 7
        if wire_type == _SIZED:
            size, at = _varint(data, at, end)
        elif wire_type == _VARINT:
            size = _varint(data, at, end)[1] - at
        elif wire_type in (_FIXED32, _FIXED64):
            size = 4 if wire_type == _FIXED32 else 8
        else:
            raise MalformedError
        if key < 8 or at + size > end:
            raise MalformedError
        yield key, (at, at + size)
        at += size


def _varint(data: Data, at: int, end: int) -> tuple[int, int]:
    """A base-128 number, and the offset after it."""
    if at < end and (byte := data[at]) < 0x80:
        return byte, at + 1
    number = shift = 0
    while at < end and shift < 64:
        byte = data[at]
        at += 1
        if byte < 0x80:
            return number | byte << shift, at
        number |= (byte & 0x7F) << shift
        shift += 7
    raise MalformedError


def _find(data: Data, span: Span | None, *path: int) -> Span | None:
    for key in path:
        span = span and dict(_fields(data, *span)).get(key)
    return span


def _integer(data: Data, message: Span, key: int) -> int:
    span = _find(data, message, key)
    return _varint(data, *span)[0] if span else 0


def _bytes(data: Data, span: Span | None) -> bytes:
    return data[span[0] : span[1]] if span else b""
