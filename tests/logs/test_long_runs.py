"""A long run is judged from what its last version left, with the result of judging it afresh."""

import math
import random
import tempfile
import tracemalloc
from pathlib import Path

import eventfiles as ev
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import only_run

from esmon.judge import divergence, judge
from esmon.judge.curves import mean_between
from esmon.logs import tapes
from esmon.logs.library import Library
from esmon.settings import Rule


def outline(run):
    loss, held_out = (run.series[name].current for name in ("loss", "val_loss"))
    columns = (loss.steps, loss.values, loss.times, mean_between(loss, held_out))
    return repr([*(each.tolist() for each in columns), judge(run, Rule())])


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**32))
def test_following_gives_the_verdicts_of_reading_afresh(seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        folder, step, now, name, seen = Path(scratch), 0, ev.EPOCH, "tfevents.0", []
        following = Library([folder])
        for spell in range(25):
            if rng.random() < 0.2:
                step, name = rng.choice([0, rng.randint(0, step)]), rng.choice([name, f"tfevents.{spell}"])
            level, events = rng.choice([1, 1, 1, 1e6, math.nan]), []
            for _ in range(rng.randint(1, 12)):
                step, now = step + 1, now + 1
                events.append(ev.scalar("loss", step, level * rng.random(), now))
            if not spell or rng.random() < 0.7:
                events.append(ev.scalar("val_loss", step, rng.random(), now))
            ev.write(folder, events, name)
            expected = outline(only_run(folder))
            with patch.context() as short:
                short.setattr(tapes, "LONG", 1)
                short.setattr(divergence, "_BLOCK", 4)
                following.refresh()
                [run] = following.runs.values()
                seen.append((run, expected))
                assert outline(run) == expected
        assert all(outline(run) == expected for run, expected in seen)


def test_an_evaluation_on_a_long_restarted_run_does_not_copy_it(tmp_path):
    def rows(steps):
        return "".join(f"{step},{1 / step},{'' if step % 10_000 else 1}\n" for step in steps)

    def evaluate(step):
        with open(tmp_path / "log.csv", "a") as file:
            file.write(f"{step},0,1\n")
        library.refresh()
        return judge(*library.runs.values(), Rule()).evaluations

    text = "step,loss,val_loss\n" + rows(range(1, 150_000)) + rows(range(145_000, 200_000))
    (tmp_path / "log.csv").write_text(text)
    library = Library([tmp_path])
    assert [evaluate(200_000), evaluate(200_001)] == [20, 21]
    tracemalloc.start()
    try:
        assert evaluate(200_002) == 22
        assert tracemalloc.get_traced_memory()[1] < 4 * 200_000
    finally:
        tracemalloc.stop()


def test_points_that_arrive_a_few_at_a_time_are_kept_as_compactly_as_a_block(tmp_path):
    def log(steps):
        for step in steps:
            ev.write(tmp_path, [ev.scalar(f"norm{layer}", step, 1) for layer in range(20)])
            library.refresh()

    library = Library([tmp_path])
    log(range(10))
    tracemalloc.start()
    try:
        log(range(10, 510))
        assert tracemalloc.get_traced_memory()[0] < 30 * 500 * 20
    finally:
        tracemalloc.stop()
    assert library.runs[tmp_path.name].series["norm7"].steps.tolist() == list(range(510))
