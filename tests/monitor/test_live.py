"""The monitor, a look at a time, on logs that the tests write between looks."""

import json
import queue
import threading
import time

import eventfiles as ev
import pytest

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card, Receipt
from esmon.monitor.live import Monitor, hints, occupant, roster, schedule
from esmon.monitor.snapshot import State
from esmon.settings import Rule

RULE = Rule(patience=2)
LATER_FILE = f"events.out.tfevents.{ev.EPOCH + 500:.0f}.host"


def log(folder, first_step, *losses, **options):
    steps = range(first_step, first_step + len(losses))
    pairs = zip(steps, losses, strict=True)
    ev.write(
        folder,
        [ev.scalars({"loss": 1 / (1 + step), "val_loss": loss}, step) for step, loss in pairs],
        **options,
    )


def train_on(folder, step, **options):
    ev.write(folder, [ev.scalar("loss", step, 0.1, time=ev.EPOCH + 600)], **options)


def watching(folder, armed=True):
    monitor = Monitor([folder], RULE, armed)
    monitor.step()
    return monitor


def state(monitor):
    [run] = monitor.step().runs
    return run.state


def codes(monitor):
    return [finding.code for finding in monitor.step().runs[0].verdict.findings]


def files_in(folder):
    return {path.name for path in folder.rglob("*")}


def test_an_armed_monitor_stops_a_live_run_when_the_rule_fires(tmp_path):
    log(tmp_path, 0, 3, 1)
    monitor = watching(tmp_path)
    log(tmp_path, 2, 2)
    assert state(monitor) is State.WAITING
    log(tmp_path, 3, 2)
    assert state(monitor) is State.REQUESTED
    request = json.loads((tmp_path / "STOP").read_text())
    assert [request[key] for key in ("metric", "best_step", "best_value", "stop_step")] == [
        "val_loss",
        1,
        1,
        3,
    ]


def test_an_unarmed_monitor_writes_nothing(tmp_path):
    log(tmp_path, 0, 1)
    before, monitor = files_in(tmp_path), watching(tmp_path, armed=False)
    log(tmp_path, 1, 2, 2)
    assert state(monitor) is State.STOP_NOW
    assert files_in(tmp_path) == before


def test_a_finished_run_is_left_alone_even_if_it_is_copied_in_or_tested_later(tmp_path):
    monitor = watching(tmp_path)
    log(tmp_path / "old", 0, 1, 2, 2, 2)
    assert state(monitor) is State.QUIET
    ev.write(tmp_path / "old", [ev.scalars({"test_loss": 1, "epoch": 4}, 4)])
    assert state(monitor) is State.QUIET
    assert "STOP" not in files_in(tmp_path)


def test_a_run_that_has_recovered_is_not_stopped(tmp_path):
    log(tmp_path, 0, 2)
    monitor = watching(tmp_path)
    log(tmp_path, 1, 3, 3, 3, 1)
    assert state(monitor) is State.IMPROVING


def test_a_run_that_was_already_due_is_stopped_once_it_shows_life(tmp_path):
    log(tmp_path, 0, 1, 2, 2)
    monitor = watching(tmp_path)
    train_on(tmp_path, 3)
    assert state(monitor) is State.REQUESTED


def test_a_restarted_job_is_stopped_only_on_an_evaluation_of_its_own(tmp_path):
    log(tmp_path, 0, 1, 2, 2)
    monitor = watching(tmp_path)
    train_on(tmp_path, 3, name=LATER_FILE)
    assert state(monitor) is State.HELD
    ev.write(tmp_path, [ev.scalar("val_loss", 3, 2, time=ev.EPOCH + 601)], name=LATER_FILE)
    assert state(monitor) is State.REQUESTED


def tabulate(folder, first_step, *losses):
    with (folder / "log.csv").open("a") as file:
        file.write("" if first_step else "step,loss,val_loss\n")
        file.writelines(f"{step},1,{loss}\n" for step, loss in enumerate(losses, first_step))


@pytest.mark.parametrize("is_seen_growing", [False, True])
@pytest.mark.parametrize("is_table_old", [False, True])
def test_an_earlier_jobs_plateau_stops_no_job_that_logs_to_another_file(
    tmp_path, is_seen_growing, is_table_old
):
    (tabulate if is_table_old else log)(tmp_path, 0, 1, 2)
    monitor = watching(tmp_path, armed=False)
    (tabulate if is_table_old else log)(tmp_path, 2, 2)
    monitor.step()
    monitor = monitor if is_seen_growing else watching(tmp_path, armed=False)
    if is_table_old:
        ev.write(tmp_path, ev.curve("loss", [9, 8]))
    else:
        tabulate(tmp_path, 0, 9, 8)
    monitor.arm(True)
    monitor.step()
    assert "STOP" not in files_in(tmp_path)


def test_a_run_in_two_files_is_stopped_on_its_next_evaluation(tmp_path):
    (tmp_path / "train.csv").write_text("step,loss\n0,9\n1,8\n2,7\n")
    (table := tmp_path / "val.csv").write_text("step,loss\n0,1\n1,2\n")
    monitor = watching(tmp_path)
    with table.open("a") as file:
        file.write("2,2\n")
    assert state(monitor) is State.REQUESTED


def test_a_heartbeat_does_not_make_an_earlier_jobs_log_count(tmp_path):
    log(tmp_path, 0, 1, 2, 2)
    monitor = watching(tmp_path)
    for beat in range(3):
        Mailbox(tmp_path).write_card(Card("new", started=time.time(), heartbeat=beat))
        monitor.step()
    assert "STOP" not in files_in(tmp_path)


def test_a_heartbeat_alone_shows_life_and_the_request_carries_the_attempt(tmp_path):
    log(tmp_path, 0, 1, 2, 2)
    Mailbox(tmp_path).write_card(Card("mine", started=ev.EPOCH - 1))
    monitor = watching(tmp_path)
    Mailbox(tmp_path).write_card(Card("mine", started=ev.EPOCH - 1, heartbeat=1))
    assert monitor.step().runs[0].mail.request.attempt == "mine"


def test_a_run_with_a_receipt_is_left_alone(tmp_path):
    log(tmp_path, 0, 1)
    monitor = watching(tmp_path)
    log(tmp_path, 1, 2, 2)
    Mailbox(tmp_path).write_receipt(Receipt(state="finished"))
    assert state(monitor) is State.FINISHED
    assert "STOP" not in files_in(tmp_path)


def test_life_seen_long_ago_does_not_count_when_the_monitor_is_armed(tmp_path, monkeypatch):
    log(tmp_path, 0, 1)
    monitor = watching(tmp_path, armed=False)
    log(tmp_path, 1, 2, 2)
    monitor.step()
    an_hour_on = time.monotonic() + 3600
    monkeypatch.setattr(time, "monotonic", lambda: an_hour_on)
    monitor.armed = True
    assert state(monitor) is State.QUIET


def test_two_monitors_make_one_request(tmp_path):
    log(tmp_path, 0, 1)
    monitors = watching(tmp_path), watching(tmp_path)
    log(tmp_path, 1, 2, 2)
    assert [state(monitor) for monitor in monitors] == [State.REQUESTED] * 2
    assert [entry.event for entry in Mailbox(tmp_path).read().journal] == ["requested"]


def test_a_request_that_was_removed_buys_full_patience_again(tmp_path):
    log(tmp_path, 0, 1)
    monitor = watching(tmp_path)
    log(tmp_path, 1, 2, 2)
    monitor.step()
    (tmp_path / "STOP").unlink()
    log(tmp_path, 3, 2)
    assert state(monitor) is State.WAITING
    log(tmp_path, 4, 2)
    assert state(monitor) is State.REQUESTED


def test_an_armed_runs_metric_does_not_change_by_itself(tmp_path):
    log(tmp_path, 0, 3, 2)
    monitor = watching(tmp_path)
    ev.write(tmp_path, ev.curve("val_acc", [0.9, 0.5, 0.5, 0.5]))
    assert monitor.step().runs[0].verdict.metric.name == "val_loss"


def test_a_half_written_line_is_not_judged(tmp_path):
    table = tmp_path / "log.csv"
    table.write_text("step,val_acc\n0,0.5\n1,0.4\n")
    monitor = watching(tmp_path)
    with table.open("a", buffering=1) as file:
        print("2,0.5", end="", file=file, flush=True)
        assert monitor.step().runs[0].verdict.evaluations == 2
        print("5", file=file)
    assert state(monitor) is State.IMPROVING


def test_a_table_caught_half_way_through_a_rewrite_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(occupant, "SETTLE_SECONDS", 1000)
    table, rows = tmp_path / "metrics.csv", [f"{step},{loss}\n" for step, loss in enumerate([2, 3, 3, 3, 1])]
    table.write_text("step,val_loss\n" + "".join(rows))
    monitor = watching(tmp_path)
    for written in range(len(rows) + 1):
        table.write_text("step,val_loss,lr\n" + "".join(rows[:written]))
        monitor.step()
    assert state(monitor) is State.IMPROVING


def test_a_request_that_cannot_be_written_is_reported_and_tried_again(tmp_path):
    log(tmp_path, 0, 1)
    monitor = watching(tmp_path)
    (tmp_path / "STOP").mkdir()
    log(tmp_path, 1, 2, 2)
    assert "could not be requested" in monitor.step().problems[0].message
    (tmp_path / "STOP").rmdir()
    assert state(monitor) is State.REQUESTED
    assert not monitor.step().problems


def test_nothing_new_gives_the_same_snapshot(tmp_path):
    log(tmp_path, 0, 1)
    monitor = watching(tmp_path)
    assert monitor.step() is monitor.step()


@pytest.mark.parametrize("poll", [None, 0.02])
def test_the_loop_finds_and_stops_a_run_that_appears_later(tmp_path, poll):
    monitor, snapshots = Monitor([tmp_path], RULE, armed=True, poll=poll), queue.Queue()
    thread = threading.Thread(target=monitor.run, args=(snapshots.put,))
    thread.start()
    try:
        assert snapshots.get(timeout=30).runs == ()
        log(tmp_path / "sweep" / "a", 0, 1)
        while not snapshots.get(timeout=30).runs:
            pass
        log(tmp_path / "sweep" / "a", 1, 2, 2)
        while snapshots.get(timeout=30).runs[0].state is not State.REQUESTED:
            pass
    finally:
        monitor.close()
        thread.join()
    assert (tmp_path / "sweep" / "a" / "STOP").exists()


def test_an_exempt_run_is_stopped_only_by_hand(tmp_path):
    log(tmp_path / "a", 0, 1)
    monitor = watching(tmp_path)
    monitor.exempt("a", True)
    log(tmp_path / "a", 1, 2, 2)
    assert state(monitor) is State.STOP_NOW
    outcome = monitor.stop("a")
    assert (state(monitor), outcome.result()) == (State.REQUESTED, "stop requested")
    monitor.cancel("a")
    monitor.step()
    assert "STOP" not in files_in(tmp_path)


def test_a_preview_changes_nothing_until_the_rule_is_used(tmp_path):
    log(tmp_path, 0, 1)
    monitor = watching(tmp_path)
    log(tmp_path, 1, 2)
    monitor.step()
    preview = monitor.preview(Rule(patience=1))
    assert (state(monitor), preview.result()[0].state) == (State.WAITING, State.STOP_NOW)
    monitor.use(Rule(patience=1))
    assert state(monitor) is State.REQUESTED


@pytest.mark.parametrize("state", ["finished", "stopped"])
def test_a_job_that_handed_back_its_best_is_not_said_to_have_lost_it(tmp_path, state):
    log(tmp_path, 0, 3, 1, 2, 3, 4, 5)
    Mailbox(tmp_path).write_receipt(Receipt(state=state))
    assert "not_restored" in codes(watching(tmp_path))
    Mailbox(tmp_path).write_receipt(Receipt(state=state, restored_step=1))
    assert "not_restored" not in codes(watching(tmp_path))
    Mailbox(tmp_path).write_receipt(Receipt(state="interrupted"))
    assert "not_restored" not in codes(watching(tmp_path))


def test_a_finished_log_that_is_away_for_a_moment_has_not_come_to_life(tmp_path, monkeypatch):
    monkeypatch.setattr(occupant, "SETTLE_SECONDS", 0)
    tabulate(tmp_path, 0, 1, 2, 2)
    monitor = watching(tmp_path)
    (tmp_path / "log.csv").rename(tmp_path / "away")
    monitor.step()
    (tmp_path / "away").rename(tmp_path / "log.csv")
    assert state(monitor) is State.QUIET


def test_an_exemption_stays_with_a_log_whose_run_is_regrouped(tmp_path):
    (first := tmp_path / "seed1.csv").write_text("step,val_loss\n0,2\n1,1\n")
    monitor = watching(tmp_path)
    monitor.exempt(monitor.step().runs[0].run.name, True)
    monitor.step()
    (tmp_path / "seed2.csv").write_text("step,val_loss\n0,4\n1,3\n")
    monitor.step()
    with first.open("a") as file:
        file.write("2,2\n3,2\n")
    assert [(run.state, run.exempt) for run in monitor.step().runs] == [
        (State.STOP_NOW, True),
        (State.QUIET, False),
    ]


def test_no_metric_is_pinned_before_all_of_a_runs_files_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("esmon.logs.follow._MOST_OPEN", 1)
    monkeypatch.setattr(roster, "_LOAD_SECONDS", 0)
    ev.write(tmp_path, ev.curve("val_loss", [3, 2, 1]))
    ev.write(tmp_path, ev.curve("val_acc", [0.1, 0.2, 0.3]), name=LATER_FILE)
    monitor = Monitor([tmp_path], RULE, armed=True)
    assert monitor.step().loading
    assert monitor.step().runs[0].verdict.metric.name == "val_acc"


@pytest.mark.parametrize("is_there_first", [False, True])
def test_a_new_run_is_followed_between_two_looks_at_everything(tmp_path, monkeypatch, is_there_first):
    if is_there_first:
        log(tmp_path / "a", 0, 1)
    monkeypatch.setattr(hints, "MOST_PATHS", 0)
    monkeypatch.setattr(schedule, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(schedule, "_SWEEP_SHARE", 1e-12)
    monitor, snapshots = Monitor([tmp_path], RULE, armed=True), queue.Queue()
    thread = threading.Thread(target=monitor.run, args=(snapshots.put,))
    thread.start()
    try:
        for _ in range(4):  # each order brings a look at everything, and a few show what those cost
            monitor.arm(True).result(30)
        if not is_there_first:
            log(tmp_path / "a", 0, 1)
            monitor.arm(True)
        while not snapshots.get(timeout=30).runs:
            pass
        log(tmp_path / "a", 1, 2, 2)
        while snapshots.get(timeout=30).runs[0].state is not State.REQUESTED:
            pass
    finally:
        monitor.close()
        thread.join()
