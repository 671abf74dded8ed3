"""Reads event files two ways, for comparison: with esmon, and with TensorBoard's own decoding."""

import io
import math
from dataclasses import dataclass, field

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.data_compat import migrate_value
from tensorboard.util.tensor_util import make_ndarray

from esmon.logs.events import EventReader


@dataclass
class Reading:
    """Floats are kept as their `repr`, so that NaN equals NaN."""

    points: list = field(default_factory=list)  # (name, step, value, time), by position
    starts: list = field(default_factory=list)  # (step, position)
    doubles: set = field(default_factory=set)
    problems: list = field(default_factory=list, compare=False)
    offset: int = field(default=0, compare=False)

    @property
    def steps(self):
        return [step for _, step, _, _ in self.points]


def gather(batches):
    reading = Reading()
    for batch in batches:
        rows = []
        for name, count in batch.points.counts.items():
            steps, values, times, positions = column = batch.points.column(name)
            assert {len(each) for each in column} == {count}
            assert steps.dtype == np.int64
            floats = (map(repr, each.tolist()) for each in (values, times))
            rows += zip(positions.tolist(), [name] * count, steps.tolist(), *floats, strict=True)
            if values.dtype != np.float32:
                reading.doubles.add(name)
        rows.sort()
        assert list(batch.points.counts) == list(dict.fromkeys(row[1] for row in rows))
        assert [row[0] - len(reading.points) for row in rows] == list(range(len(rows)))
        reading.points += (row[1:] for row in rows)
        reading.starts += ((start.step, start.position) for start in batch.starts)
        reading.problems += batch.problems
    return reading


def follow(versions):
    """What one reader makes of a file that it sees in each of these states in turn."""
    reader = EventReader()
    reading = gather(batch for data in versions for batch in reader.read(io.BytesIO(data), len(data)))
    reading.offset = reader.offset
    return reading


def read(data):
    return follow([data])


def as_tensorboard_decodes(events):
    reading = Reading()
    plugins = {}
    for event in (Event.FromString(event.SerializeToString()) for event in events):
        if event.session_log.status == SessionLog.START:
            reading.starts.append((event.step, len(reading.points)))
        for value in map(migrate_value, event.summary.value):
            if plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name) == "scalars":
                number = make_ndarray(value.tensor)
                time = event.wall_time or math.nan
                reading.points.append((value.tag, event.step, repr(float(number.item())), repr(time)))
                if number.dtype not in (np.float32, np.float16):
                    reading.doubles.add(value.tag)
    return reading
