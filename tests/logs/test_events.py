"""What the event reader takes for a scalar, and what that costs."""

import io
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from eventfiles import EPOCH, curve, image, record, records, scalar, scalars, start, tensor
from eventreading import as_tensorboard_decodes, follow, gather, read
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event

from esmon.logs.events import EventReader
from esmon.logs.events.framing import Framer, Single
from esmon.logs.events.layouts import Layouts
from esmon.logs.events.view import FileView
from esmon.logs.points import Start

# Few records are decoded one by one, many by their layout.
few_and_many = pytest.mark.parametrize("count", [2, 300])


class CountingFile(io.BytesIO):
    bytes_read = 0

    def readinto(self, buffer):
        count = super().readinto(buffer)
        self.bytes_read += count
        return count


def test_reads_the_scalars_and_nothing_else_of_torchs_writer(tmp_path):
    import torch
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path, purge_step=7) as writer:
        writer.add_scalar("no step", 1.5)
        for step in range(200):
            writer.add_scalar("plain", step / 7, step)
            writer.add_scalar("tensor", step / 7, step, new_style=True)
            writer.add_scalar("double", step / 7, step, new_style=True, double_precision=True)
            if step % 50 == 0:
                writer.add_histogram("weights", torch.arange(100.0), step)
                writer.add_image("picture", np.random.default_rng(step).random((3, 128, 128)), step)
                writer.add_text("notes", "hello", step)
                writer.add_pr_curve("pr", torch.tensor([0, 1]), torch.tensor([0.2, 0.9]), step)
                writer.add_tensor("one number", torch.tensor(1.0), step)
        writer.add_custom_scalars({"a": {"b": ["Multiline", ["plain"]]}})
    [path] = tmp_path.iterdir()

    with open(path, "rb", buffering=0) as file:
        reading = gather(EventReader().read(file, path.stat().st_size))

    assert reading == as_tensorboard_decodes(LegacyEventFileLoader(str(path)).Load())
    assert (len(reading.points), reading.doubles, reading.starts) == (601, {"double"}, [(7, 0)])
    assert reading.problems == []


@few_and_many
@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"dtype": "DT_HALF", "half_val": [0x3E00]}, 1.5),
        ({"dtype": "DT_BFLOAT16", "half_val": [0x3FC0]}, 1.5),
        ({"dtype": "DT_BFLOAT16", "tensor_content": b"\xc0\x3f"}, 1.5),
        ({"dtype": "DT_INT8", "int_val": [-3]}, -3.0),
        ({"dtype": "DT_INT64", "int64_val": [2**40 + 1]}, 2.0**40 + 1),
        ({"dtype": "DT_UINT32", "uint32_val": [2**32 - 1]}, 2.0**32 - 1),
        ({"dtype": "DT_BOOL", "bool_val": [True]}, 1.0),
        ({"dtype": "DT_FLOAT"}, 0.0),
        ({"dtype": "DT_FLOAT", "float_val": [2], "tensor_shape": {"dim": [{"size": 1}]}}, 2.0),
        ({"dtype": "DT_FLOAT", "float_val": [2], "tensor_shape": {"dim": [{"size": 3}]}}, None),
        ({"dtype": "DT_FLOAT", "tensor_content": b"abc"}, None),
        ({"dtype": "DT_STRING", "string_val": [b"abcd"]}, None),
    ],
)
def test_a_tensor_is_a_scalar_if_it_holds_one_number(fields, value, count):
    reading = read(records(tensor("x", step, **fields) for step in range(count)))
    assert [point[2] for point in reading.points] == ([] if value is None else [repr(value)] * count)


@few_and_many
def test_a_plugin_named_only_in_a_tags_first_event_holds_for_the_rest(count):
    data = records(
        tensor(tag, step, None if step else plugin, dtype="DT_FLOAT", float_val=[step])
        for step in range(count)
        for tag, plugin in [("ours", "scalars"), ("them", "custom"), ("none", None)]
    )
    for reading in (read(data), follow([data[: len(data) // 2], data])):
        assert [point[0] for point in reading.points] == ["ours", "none"] * count


@few_and_many
def test_tags_that_are_not_utf8_stay_apart(count):
    data = scalar("caf?", 1, 0.5).SerializeToString()
    reading = read(records([data.replace(b"f?", b"f\xe9"), data.replace(b"f?", b"f\xe8")] * count))
    assert [point[0] for point in reading.points] == ["caf\\xe9", "caf\\xe8"] * count


@few_and_many
def test_a_scalar_is_found_before_or_after_a_histogram_in_its_event(count):
    histogram = {"tag": "weights", "histo": {"bucket": [0.0, 2.0] * 20}}
    loss = {"tag": "loss", "simple_value": 0.5}
    summaries = [[histogram], [histogram, loss], [loss, histogram]] * count
    reading = read(records(Event(wall_time=1, step=9, summary={"value": values}) for values in summaries))
    assert reading.points == [("loss", 9, "0.5", "1.0")] * 2 * count


def test_a_signalling_nan_beside_doubles_raises_no_warning(recwarn):
    nan = tensor("nan", 1, dtype="DT_FLOAT", tensor_content=struct.pack("<I", 0x7FA00000))
    reading = read(records([nan, tensor("wide", 1, dtype="DT_DOUBLE", double_val=[0.1])] * 100))
    assert ({point[2] for point in reading.points}, reading.doubles) == ({"nan", "0.1"}, {"wide"})
    assert not recwarn.list


def test_a_start_marker_lies_between_the_points_around_it():
    data = records([*curve("loss", [1.0] * 100), start(40), *curve("loss", [2.0] * 100)])
    [batch] = EventReader().read(io.BytesIO(data), len(data))
    assert batch.starts == [Start(40, EPOCH + 40, batch.points.column("loss").positions[100])]


def test_thousands_of_tags_over_several_batches():
    events = [scalar(f"layer{tag}/norm", step, tag + step) for step in (1, 200) for tag in range(3000)]
    expected = as_tensorboard_decodes(events).points * 10
    assert read(records(events) * 10).points == expected


def test_readers_in_two_threads_do_not_disturb_each_other():
    files = [[scalar(f"run{run}/{i % 50}", i, i) for i in range(1000)] for run in range(12)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(read, map(records, files))) == list(map(as_tensorboard_decodes, files))


def test_only_new_bytes_are_read():
    old, new = records(curve("loss", [1.0] * 1000)), record(scalar("loss", 1000, 2.0))
    reader, file = EventReader(), CountingFile(old + new)
    assert len(gather(reader.read(file, len(old))).points) == 1000
    file.bytes_read = 0
    [batch] = reader.read(file, len(old + new))
    assert (batch.points.column("loss").steps.tolist(), file.bytes_read) == ([1000], len(new))


def test_images_are_passed_unread():
    picture = record(image("picture", 0, bytes(5_000_000)))
    data = (picture + records(curve("loss", [1.0] * 100))) * 10
    file = CountingFile(data)
    assert len(gather(EventReader().read(file, len(data))).points) == 1000
    assert file.bytes_read < len(picture)


def test_ordinary_records_are_not_decoded_one_by_one():
    def logged_at(step):
        yield scalar("loss", step, step / 7)
        yield scalars({"a": step, "b": -step}, step)
        yield tensor("tensor", step, dtype="DT_DOUBLE", double_val=[step / 7])
        yield image("thumbnail", step, bytes(200 + step))

    data = records(event for step in range(500) for event in logged_at(step))
    [stretch] = Framer().advance(FileView(io.BytesIO(data), len(data)))
    assert sum(isinstance(each, Single) for each in Layouts().read(stretch)) < 50


def test_series_logged_one_after_another_are_not_decoded_one_by_one():
    data = records(event for tag in range(20) for event in curve(f"tag{tag}", [0.5] * 1000))
    [stretch] = Framer().advance(FileView(io.BytesIO(data), len(data)))
    assert sum(isinstance(each, Single) for each in Layouts().read(stretch)) < 1000


def test_a_blank_tail_is_not_read_again():
    data = records(curve("loss", [1.0] * 10)) + bytes(30_000_000)
    reader, file = EventReader(), CountingFile(data)
    assert len(gather(reader.read(file, len(data))).points) == 10
    file.bytes_read = 0
    assert list(reader.read(file, len(data))) == []
    assert file.bytes_read < 1_000_000


def traced(data):
    """A file's batches, the bytes that they keep, and the most that reading took."""
    file = io.BytesIO(data)
    tracemalloc.start()
    try:
        return list(EventReader().read(file, len(data))), *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_a_scalar_beside_a_huge_image_is_read_in_little_memory():
    event = image("picture", 4, bytes(30_000_000))
    event.summary.value.add(tag="loss", simple_value=0.5)
    batches, _, peak = traced(record(event))
    assert gather(batches).points == [("loss", 4, "0.5", repr(EPOCH + 4))]
    assert peak < 2_000_000


def test_a_point_is_kept_in_at_most_22_bytes():
    batches, kept, _ = traced(records(curve("loss", [1.0] * 1000)) * 300)
    assert sum(batch.points.counts["loss"] for batch in batches) == 300_000
    assert kept < 22 * 300_000
