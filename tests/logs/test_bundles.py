"""Small event files are decoded together, and each still reads as it would alone."""

import random
import tempfile
from collections import deque
from pathlib import Path

import eventfiles as ev
from hypothesis import given, settings
from hypothesis import strategies as st

from esmon.logs.events import layouts
from esmon.logs.follow import LogFile

TAGS = ("loss", "val/loss", "lr")


def healthy(rng):
    steps = range(rng.choice([1, 30, 200]))
    return ev.records([ev.version(), *(ev.scalar(rng.choice(TAGS), step, rng.random()) for step in steps)])


def flipped(rng):
    data = bytearray(healthy(rng))
    data[rng.choice([0, 9, -1, rng.randrange(len(data))])] ^= 1
    return bytes(data)


def around(*middle):
    return lambda rng: healthy(rng) + ev.records(middle) + healthy(rng)


def claimed(plugin):
    """A tag whose plugin is named in its first event alone."""
    kinds = (plugin, *[None] * 30)
    return around(*(ev.tensor("x", 1, kind, dtype="DT_FLOAT", float_val=[1]) for kind in kinds))


KINDS = [
    *[healthy] * 6,
    flipped,
    lambda rng: b"",
    lambda rng: healthy(rng)[: -rng.randint(1, 40)],
    lambda rng: healthy(rng)[-rng.randint(1, 40) :],
    lambda rng: healthy(rng) + bytes(100),
    around(ev.start(5)),
    around(b"\x2a\x7f"),
    around(ev.image("picture", 1, b"x" * 40_000)),
    claimed("hparams"),
    claimed("scalars"),
]


def outline(log):
    contents = log.contents
    columns = {name: [each.tolist() for each in contents.column(name)] for name in contents.counts}
    return list(columns.items()), contents.starts, log.problems


@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(KINDS), min_size=2, max_size=6))
def test_files_read_together_give_what_each_gives_alone_and_can_be_followed(seed, kinds):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"tfevents.{number}") for number in range(len(kinds))]
        for path, kind in zip(paths, kinds, strict=True):
            path.write_bytes(kind(rng))
        together = LogFile.read_next(deque(map(LogFile, paths)))
        for _ in range(2):
            alone = list(map(LogFile, paths))
            for log in (*alone, *together):
                log.refresh()
            assert list(map(outline, together)) == list(map(outline, alone))
            for path in paths:
                path.write_bytes(path.read_bytes() + healthy(rng))


def test_healthy_small_files_are_decoded_as_one_block(tmp_path, monkeypatch):
    blocks, read_heads = [], layouts.read_heads
    monkeypatch.setattr(layouts, "read_heads", lambda stretch: blocks.append(stretch) or read_heads(stretch))
    paths = [ev.write(tmp_path / str(number), ev.curve("loss", [number] * 100)) for number in range(10)]
    logs = LogFile.read_next(deque(map(LogFile, paths)))
    assert [log.contents.column("loss").values.tolist() for log in logs] == [[n] * 100 for n in range(10)]
    assert len(blocks) == 1


def test_a_missing_file_does_not_keep_the_others_from_being_read(tmp_path):
    paths = [ev.write(tmp_path / name, ev.curve("loss", [1, 2])) for name in "abc"]
    paths[1].unlink()
    first, gone, last = LogFile.read_next(deque(map(LogFile, paths)))
    assert first.contents.counts == last.contents.counts == {"loss": 2}
    assert "cannot be read" in gone.problems[0]
