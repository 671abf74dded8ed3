import queue
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from eventfiles import EPOCH, scalar, write
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import current, only_run

from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.monitor.replay import Replay
from esmon.monitor.replay.past import Past
from esmon.monitor.replay.reel import Reel
from esmon.monitor.snapshot import State
from esmon.monitor.uptime import uptime
from esmon.settings import Rule

RULE = Rule(patience=2)


def spell(first, losses, began, pause=0):
    """A training point each second, and an evaluation after every third, which takes `pause` seconds."""
    events, time = [], EPOCH + began
    for nth, loss in enumerate(losses):
        for step in range(first + 3 * nth + 1, first + 3 * nth + 4):
            time += 1
            events.append(scalar("train/loss", step, 1 / step, time))
        time += pause
        events.append(scalar("val/loss", step, loss, time + 0.5))
    return events


def log(folder, *spells):
    for events in spells:
        if events:
            write(folder, events, f"events.out.tfevents.{events[0].wall_time:.0f}.host")
    return folder


def past_of(folder):
    run = only_run(folder)
    return Past(run, judge(run, RULE))


@contextmanager
def replaying(path, rule=RULE):
    """Yields the replay, and a function that gives an order and returns the frame that follows it."""
    replay, frames = Replay([path], rule), queue.Queue()
    thread = threading.Thread(target=replay.run, args=(frames.put,))
    thread.start()

    def after(outcome):
        outcome.result(30)
        for _ in range(2):  # a frame is published between any two orders that are given one after the other
            replay.hasten(1).result(30)
        return frames.queue[-1]

    try:
        after(replay.seek(0))
        yield replay, after
    finally:
        replay.close()
        thread.join()


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.floats(0, 1), st.lists(st.integers(1, 9), min_size=1, max_size=4)),
        min_size=2,
        max_size=3,
    )
)
def test_the_past_is_what_a_reader_saw_then_through_any_restarts(tmp_path_factory, starts):
    spells, reached = [], 0
    for nth, (share, losses) in enumerate(starts):
        first = 3 * round(share * reached / 3)
        spells.append(spell(first, losses, began=1000 * nth))
        reached = first + 3 * len(losses)
    past = past_of(log(tmp_path_factory.mktemp("whole"), *spells))
    times = np.sort(np.concatenate(list(past.times.values())))
    events = [event for each in spells for event in each]
    for time, event in zip(times[3:], events[3:], strict=True):
        so_far = ([e for e in each if e.wall_time <= event.wall_time] for each in spells)
        then, replayed = only_run(log(tmp_path_factory.mktemp("then"), *so_far)), past.at(time)
        assert {name: current(replayed, name) for name in replayed.series} == {
            name: current(then, name) for name in then.series
        }
        assert judge(replayed, RULE).due == judge(then, RULE).due


def test_an_evaluation_after_training_never_counted(tmp_path):
    events = spell(0, [3, 2, 2.5], 0)
    past = past_of(
        log(
            tmp_path, [*events, scalar("val/loss", 3, 0.1, EPOCH + 12), scalar("test/loss", 9, 1, EPOCH + 14)]
        )
    )
    run = past.at(past.times["val/loss"][-1])
    assert current(run, "val/loss") == [(3, 3), (6, 2), (9, 2.5)]
    assert "test/loss" not in run.series


@pytest.mark.parametrize("resumed_from", [6, 12], ids=["from a checkpoint", "where it left off"])
def test_uptime_leaves_out_downtime_but_not_slow_evaluations(tmp_path, resumed_from):
    run = only_run(
        log(tmp_path, spell(0, [4, 3, 2, 1], 0, pause=100), spell(resumed_from, [1, 1], 9000, pause=100))
    )
    seconds = uptime(run, judge(run, RULE)).of(run.series["val/loss"])
    assert np.diff(seconds, prepend=0) == pytest.approx([103] * 6, abs=2)


def test_stepping_shows_each_verdict_as_it_was_known_and_a_stop_that_a_restart_took_back(tmp_path):
    log(tmp_path / "a", spell(0, [3, 2, 4, 5], 0), spell(6, [1, 0.5], 5000))
    with replaying(tmp_path) as (replay, after):
        seen = [after(replay.step("a", forward=True)).runs[0] for _ in range(7)]
        assert [run.state for run in seen] == [
            *(State.IMPROVING, State.IMPROVING, State.WAITING, State.STOP_NOW),
            *(State.IMPROVING, State.IMPROVING, State.QUIET),
        ]
        assert [run.verdict.standing.best.value for run in seen] == [3, 2, 2, 2, 1, 0.5, 0.5]
        assert [run.run.restarts for run in seen[3:5]] == [(), (7,)]
        assert after(replay.step("a", forward=False)).runs[0].verdict.standing.latest.value == 0.5
        with pytest.raises(EsmonError, match="a: the rule never fires"):
            replay.jump("a", "stop").result(30)


def test_a_restart_holds_only_a_run_that_is_out_of_patience(tmp_path):
    log(tmp_path / "a", spell(0, [3, 2], 0), spell(5, [1], 5000))
    reel = Reel(only_run(tmp_path), RULE)
    restarted = reel.at(reel.past.times["train/loss"][6], RULE)
    assert (restarted.run.restarts, restarted.state) == ((6,), State.IMPROVING)


def test_jumps_land_on_the_best_and_the_stop_of_the_present_rule_and_nothing_is_written(tmp_path):
    log(tmp_path / "events", spell(0, [3, 2, 4, 5, 6, 7], 0))
    (tmp_path / "table").mkdir()
    (tmp_path / "table/log.csv").write_text("step,val_loss\n3,3\n6,2\n9,4\n12,5\n15,6\n18,7\n21,8\n")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with replaying(tmp_path) as (replay, after):
        for at, name in enumerate(["events", "table"]):
            for patience, stop in ((2, 12), (3, 15)):
                after(replay.use(Rule(patience=patience)))
                best, fired = (after(replay.jump(name, to)).runs[at] for to in ("best", "stop"))
                assert (best.verdict.standing.latest.step, best.verdict.stop) == (6, None)
                assert (fired.verdict.standing.latest.step, fired.state) == (stop, State.STOP_NOW)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_step_takes_in_all_that_one_evaluation_logged(tmp_path):
    tags = ("val/accuracy", "val/loss")
    write(
        tmp_path / "a",
        [
            scalar(tag, step, 1 / step, EPOCH + step + n / 100)
            for step in (1, 2, 3)
            for n, tag in enumerate(tags)
        ],
    )
    with replaying(tmp_path) as (replay, after):
        assert [after(replay.step("a", forward=True)).runs[0].run.points for _ in range(3)] == [2, 4, 6]


def test_the_metric_that_a_log_names_is_not_known_before_it_is_logged(tmp_path):
    run = replace(only_run(log(tmp_path, spell(0, [3, 2], 0))), planned_metric="val/loss", planned_mode="min")
    assert judge(Past(run, judge(run, RULE)).at(2), RULE).evaluations == 0


def test_playing_runs_to_the_end_and_pauses_there(tmp_path):
    with replaying(log(tmp_path, spell(0, [3, 2, 4], 0))) as (replay, after):
        assert after(replay.hasten(1000)).runs[0].run.points == 0
        frame = after(replay.play_or_pause())
        while frame.playing:
            frame = after(replay.hasten(1))
        assert (frame.position, frame.runs[0].run.points, frame.runs[0].alive) == (frame.length, 12, False)
