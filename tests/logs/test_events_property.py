"""The reader equals TensorBoard's own decoding, however a file is cut into appends or damaged."""

import math
import random

import numpy as np
from eventfiles import blank, curve, image, record, records, scalar, scalars, start, tensor, version
from eventreading import as_tensorboard_decodes, follow, read
from hypothesis import given, settings
from hypothesis import strategies as st

TAGS = ["loss", "lose", "val/loss", "", "précision", "a\0\0\0\0\0\0\0b", "deep/" * 20, "deeper/" * 50]
TYPES = ["float32", "float64", "float16", "int32", "int64", "uint8", "bool"]
LISTS = {"float32": "float_val", "float64": "double_val", "int32": "int_val", "int64": "int64_val"}
DTYPES = {"float32": "DT_FLOAT", "float64": "DT_DOUBLE", "float16": "DT_HALF"}
DECOYS = records(curve("decoy", [1.0] * 3))


def any_value(rng):
    return rng.choice([rng.gauss(0, 1), rng.gauss(0, 1), 0.0, -0.0, math.nan, math.inf])


def any_step(rng):
    return rng.choice([0, rng.getrandbits(7), rng.getrandbits(20), rng.getrandbits(rng.randint(1, 63)), -5])


def simple(rng):
    return scalar(rng.choice(TAGS), any_step(rng), any_value(rng), time=rng.random() * 2e9)


def timeless(rng):
    return scalar(rng.choice(TAGS), any_step(rng), any_value(rng), time=0)


def several(rng):
    tags = rng.choice([TAGS[:3], TAGS, rng.sample(TAGS, 3)])
    return scalars({tag: any_value(rng) for tag in tags}, any_step(rng))


def scalar_tensor(rng):
    kind = rng.choice(TYPES)
    number = np.array(any_value(rng) if "float" in kind else rng.randint(-999, 999)).astype(kind)
    stored = {"tensor_content": number.tobytes()}
    if kind in LISTS and rng.random() < 0.5:
        stored = {LISTS[kind]: [number.item()]}
    return tensor(rng.choice(TAGS[:3]), any_step(rng), dtype=DTYPES.get(kind, f"DT_{kind.upper()}"), **stored)


def miscellany(rng):
    histogram = blank(1)
    histogram.summary.value.add(tag="weights", histo={"bucket_limit": [0.0] * 30, "bucket": [2.0] * 30})
    beside_a_scalar = blank(2)
    beside_a_scalar.summary.MergeFrom(histogram.summary)
    beside_a_scalar.summary.MergeFrom(simple(rng).summary)
    text = tensor("notes", 1, "text", dtype="DT_STRING", string_val=[b"hello" * rng.randrange(50)])
    hparams = tensor("_hparams_", 1, "hparams", dtype="DT_FLOAT", float_val=[0])
    return rng.choice(
        [histogram, beside_a_scalar, text, hparams, version(), start(any_step(rng)), blank(0, time=0)]
    )


def picture(rng, inside=b""):
    size = rng.choice([0, 300, 5_000, 40_000])
    event = image("picture", 3, inside + rng.choice([bytes(size), rng.randbytes(size)]) + inside)
    if rng.random() < 0.3:
        event.summary.MergeFrom(simple(rng).summary)
    return event


def decoy(rng):
    return picture(rng, DECOYS)


def any_events(rng, makers):
    weights = [rng.random() * (0.05 if maker in (picture, decoy) else 1) for maker in makers]
    return [maker(rng) for maker in rng.choices(makers, weights, k=rng.choice([5, 60, 400]))]


def growing(rng, data):
    """A file as a follower might see it, with unwritten bytes missing or shown as zeros."""
    dense = rng.randrange(len(data) + 1)
    cuts = {rng.randrange(len(data) + 1) for _ in range(rng.choice([1, 10, 40]))} | {
        *range(dense, dense + 20)
    }
    size = 0
    for cut in sorted(cuts):
        size = min(max(size, cut + rng.choice([0, 0, 3, 500])), len(data))
        yield data[:cut].ljust(size, b"\0")
    yield data


def damaged(rng, data):
    place = rng.randrange(len(data))
    flipped = data[:place] + bytes([data[place] ^ 1 << rng.randrange(8)]) + data[place + 1 :]
    cut = data[: rng.randrange(1, len(data) - 4)]
    return rng.choice([flipped, cut, bytes(rng.choice([1, 16, 5000])), rng.randbytes(len(data))])


MAKERS = [simple, timeless, several, scalar_tensor, miscellany, picture]
seeds = st.integers(0, 2**32)
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)


@seeded
@given(seeds, st.lists(st.sampled_from([*MAKERS, decoy]), min_size=1, unique=True))
def test_equals_tensorboard_however_the_file_is_cut(seed, makers):
    rng = random.Random(seed)
    events = any_events(rng, makers)
    data = records(events)
    expected = as_tensorboard_decodes(events)
    for reading in (read(data), follow(growing(rng, data))):
        assert reading == expected
        assert (reading.problems, reading.offset) == ([], len(data))


@seeded
@given(seeds, st.lists(st.sampled_from(MAKERS), min_size=1, unique=True))
def test_damage_costs_only_the_damaged_records_however_the_file_is_cut(seed, makers):
    rng = random.Random(seed)
    # A damaged record is followed by enough good ones to tell it from a half-written tail.
    before, after = any_events(rng, makers), curve("after", [0.5] * 20)
    if picture in makers:
        after += [image("last", 0, rng.randbytes(41_000))]
    victims = [rng.choice(makers)(rng) for _ in range(rng.randint(1, 3))]
    victims = [victim if victim.summary.value else simple(rng) for victim in victims]
    for victim in victims:
        victim.summary.value.add(tag="lost", simple_value=1)
    data = records(before) + b"".join(damaged(rng, record(victim)) + records(after) for victim in victims)
    data += records(after)

    whole, followed = read(data), follow(growing(rng, data))

    assert whole == followed == as_tensorboard_decodes(before + after * (len(victims) + 1))
    assert whole.problems == followed.problems
    assert len(whole.problems) == len(victims)
    assert f"byte {len(records(before))}" in whole.problems[0]
