"""Builds event files for tests, from TensorBoard's own message classes."""

import struct

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

EPOCH = 1.7e9


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def record(event):
    """Frame an Event, or any bytes."""
    data = event if isinstance(event, bytes) else event.SerializeToString()
    return header(len(data)) + data + masked_crc(data)


def records(events):
    return b"".join(map(record, events))


def blank(step, time=None):
    """An event that holds nothing yet. Unless told otherwise, a step takes a second."""
    return Event(wall_time=EPOCH + step if time is None else time, step=step)


def version(time=EPOCH):
    return Event(wall_time=time, file_version="brain.Event:2")


def scalar(tag, step, value, time=None):
    return scalars({tag: value}, step, time)


def scalars(values, step, time=None):
    """One event with a value under each of several tags."""
    event = blank(step, time)
    for tag, value in values.items():
        event.summary.value.add(tag=tag, simple_value=value)
    return event


def curve(tag, values, steps=None):
    """An event for each value, at steps 0, 1, 2... unless they are given."""
    return [scalar(tag, step, value) for step, value in zip(steps or range(len(values)), values, strict=True)]


def tensor(tag, step, plugin="scalars", time=None, **fields):
    """`fields` are those of a TensorProto: `dtype="DT_FLOAT", float_val=[0.5]`."""
    event = blank(step, time)
    event.summary.value.add(
        tag=tag, tensor=fields, metadata={"plugin_data": {"plugin_name": plugin}} if plugin else None
    )
    return event


def image(tag, step, content, time=None):
    event = blank(step, time)
    event.summary.value.add(tag=tag, image={"height": 1, "width": 1, "encoded_image_string": content})
    return event


def start(step, time=None):
    """The marker that `SummaryWriter(purge_step=step)` writes."""
    event = blank(step, time)
    event.session_log.status = SessionLog.START
    return event


def write(folder, events, name=f"events.out.tfevents.{EPOCH:.0f}.host"):
    """Append events to a file, which is made with its folder if need be, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / name, "ab") as file:
        file.write(records(events if file.tell() else [version(), *events]))
    return folder / name
