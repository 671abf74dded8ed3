"""Damage is skipped and reported; what is merely unfinished is waited for."""

import errno
import io
import random

import pytest
from eventfiles import curve, header, image, record, records, scalar
from eventreading import follow, gather, read

from esmon.logs.events import EventReader
from esmon.logs.events.reader import MAX_PROBLEMS

BEFORE = records(curve("loss", [1.0] * 100))
AFTER = records(curve("loss", [1.0] * 100, range(101, 201)))
MIDDLE = record(scalar("loss", 100, 1.0))
ALL_BUT_THE_MIDDLE = [*range(100), *range(101, 201)]


def flipped(data, place, bit=0):
    return data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


def assert_only_the_middle_is_lost(middle, cause):
    reading = read(BEFORE + middle + AFTER)
    assert reading.steps == ALL_BUT_THE_MIDDLE
    [problem] = reading.problems
    assert f"byte {len(BEFORE)}" in problem
    assert cause in problem


def test_any_flipped_bit_loses_its_record_alone():
    for place in range(len(MIDDLE)):
        for bit in range(8):
            assert_only_the_middle_is_lost(flipped(MIDDLE, place, bit), "length" if place < 12 else "data")


def test_the_same_flip_in_two_records_does_not_cancel_out():
    bad = flipped(MIDDLE, len(MIDDLE) - 6)
    assert read(BEFORE + bad + bad + AFTER).steps == ALL_BUT_THE_MIDDLE


@pytest.mark.parametrize("size", [1, 12, 16, 4096, 3_000_000])
def test_reading_goes_on_after_a_hole_of_zeros(size):
    assert_only_the_middle_is_lost(bytes(size), "checksum")


def test_reading_goes_on_after_a_record_cut_anywhere():
    for size in range(1, len(MIDDLE)):
        assert_only_the_middle_is_lost(MIDDLE[:size], "checksum")


@pytest.mark.parametrize(
    "follower", [AFTER * 20, AFTER + record(image("next", 0, b"x" * 90_000))], ids=["scalars", "image"]
)
def test_scalars_within_the_length_that_a_cut_image_claims_are_found(follower):
    picture = record(image("picture", 0, b"x" * 60_000))
    expected = read(BEFORE + follower + AFTER).steps
    for size in range(100, 150):  # one of these makes the claimed end fall on the start of a record
        reading = read(BEFORE + picture[:size] + follower + AFTER)
        assert (reading.steps, len(reading.problems)) == (expected, 1)


@pytest.mark.parametrize("copies", [1, 1000])
def test_records_inside_a_damaged_record_are_not_taken(copies):
    event = image("picture", 0, MIDDLE * copies)
    event.summary.value.add(tag="beside", simple_value=1)
    assert_only_the_middle_is_lost(flipped(record(event), 15), "data")


def test_records_inside_a_half_written_record_are_not_taken():
    reading = read(BEFORE + record(image("picture", 0, AFTER * 20))[:-100])
    assert (reading.steps, reading.problems, reading.offset) == ([*range(100)], [], len(BEFORE))


@pytest.mark.parametrize("zeros", [0, 5, 4096])
def test_an_unfinished_tail_is_waited_for(zeros):
    for size in range(len(MIDDLE)):
        unfinished = BEFORE + MIDDLE[:size] + bytes(zeros)
        reading = read(unfinished)
        assert (len(reading.points), reading.problems, reading.offset) == (100, [], len(BEFORE))
        reading = follow([unfinished, BEFORE + MIDDLE + AFTER])
        assert (reading.steps, reading.problems) == ([*range(201)], [])


def test_a_damaged_last_record_is_reported_at_once_and_only_once():
    data = BEFORE + flipped(MIDDLE, 20)
    assert len(read(data).problems) == 1
    reading = follow([data, data, data + bytes(100), data + AFTER])
    assert (reading.steps, len(reading.problems)) == (ALL_BUT_THE_MIDDLE, 1)


def test_much_damage_gives_few_messages():
    reading = read(BEFORE + (flipped(MIDDLE, 20) + MIDDLE) * 500)
    assert (len(reading.points), len(reading.problems)) == (600, MAX_PROBLEMS + 1)
    assert "more damage" in reading.problems[-1]


@pytest.mark.parametrize("length", [3 << 30, 2**64 - 1])
def test_a_length_of_gigabytes_is_refused(length):
    assert_only_the_middle_is_lost(header(length), "the limit is 1 GiB")


def test_an_intact_record_that_is_no_event_is_reported():
    assert_only_the_middle_is_lost(record(b"\x2a\x7f"), "not events")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
        (b"oops!\n", "not an event file"),
        (b"step,loss\n" + b"1,0.5\n" * 1000, "not an event file"),
        (random.Random(0).randbytes(1_000_000), "not an event file"),
        (record(b"\x0a\x02\x0a\x00") * 500, "not events"),
    ],
    ids=["lfs", "short", "table", "noise", "tf.Example"],
)
def test_other_content_gets_one_problem(content, cause):
    reading = follow([content, content])
    [problem] = reading.problems
    assert cause in problem
    assert reading.points == []


def test_a_file_that_shrinks_while_it_is_read_raises_nothing():
    reading = gather(EventReader().read(io.BytesIO(BEFORE), 1_000_000))
    assert reading.problems == []


def test_a_failed_read_loses_no_point():
    data = BEFORE * 1500

    class Flaky(io.BytesIO):
        def readinto(self, buffer):
            if self.tell() > len(data) // 2:
                raise OSError(errno.ESTALE, "Stale file handle")
            return super().readinto(buffer)

    reader = EventReader()
    with pytest.raises(OSError, match="Stale"):
        list(reader.read(Flaky(data), len(data)))
    assert gather(reader.read(io.BytesIO(data), len(data))).steps == [*range(100)] * 1500
