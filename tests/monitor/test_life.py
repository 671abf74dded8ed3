"""Dead, stalled and diverged runs, and what an earlier job left behind, on a clock that the tests move."""

import errno
import math
import os
import time
from dataclasses import replace

import eventfiles as ev
import pytest

import esmon
from esmon.control.mailbox import Mail, Mailbox
from esmon.control.messages import Card, Receipt, Request
from esmon.judge.verdict import Finding, Stop, Verdict
from esmon.monitor import lag, requests
from esmon.monitor.answers import Awaited
from esmon.monitor.live import Monitor, judging
from esmon.monitor.snapshot import Snapshot, State
from esmon.monitor.state import describe
from esmon.report.plain import Narrator
from esmon.settings import Rule

LATER_FILE = f"events.out.tfevents.{ev.EPOCH + 500:.0f}.host"


class Scene:
    """One run, its job's card and a monitor. Each act is followed by a look."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.mailbox = folder, Mailbox(folder)
        self.now, self.step, self.beats = 1000.0, 0, 0
        self.card = {"attempt": "one", "started": ev.EPOCH - 1, "heartbeat_seconds": 1, "host": "node7"}
        self.monitor = None
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(lag, "_is_local", lambda path: True)

    def watch(self, patience=2, armed=True, **rule):
        self.monitor = Monitor([self.folder], Rule(patience=patience, **rule), armed)
        return self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        return self.monitor.step().runs[0] if self.monitor else None

    def beat(self, **changes):
        self.beats += 1
        self.card |= changes
        self.mailbox.write_card(Card(heartbeat=self.beats, **self.card))
        return self.wait(1)

    def log(self, *values, tag="val_loss", **options):
        ev.write(self.folder, ev.curve(tag, values, range(self.step, self.step + len(values))), **options)
        self.step += len(values)
        return self.wait(1)


@pytest.fixture
def scene(tmp_path, monkeypatch):
    return Scene(tmp_path, monkeypatch)


@pytest.mark.parametrize(("is_local", "living", "dead"), [(True, 5, 10), (False, 70, 100)])
def test_a_heartbeat_that_stands_still_shows_a_dead_job(scene, monkeypatch, is_local, living, dead):
    monkeypatch.setattr(lag, "_is_local", lambda path: is_local)
    scene.beat(), scene.log(1, 2, 2), scene.watch(armed=False), scene.beat()
    assert scene.wait(living).state is State.STOP_NOW
    scene.monitor.arm(True)
    run = scene.wait(dead - living)
    assert (run.state, run.alive, run.mail.request) == (State.DEAD, False, None)
    assert scene.beat().state is State.REQUESTED


def test_a_card_that_promises_no_heartbeat_is_never_dead(scene):
    scene.beat(heartbeat_seconds=None), scene.log(1), scene.watch()
    assert scene.wait(3600).state is State.QUIET


def test_a_job_is_stalled_only_when_it_is_silent_far_beyond_its_own_pace(scene):
    scene.beat(), scene.log(5, 4), scene.watch(), scene.log(3)
    scene.now += 100
    scene.beat(), scene.log(2)
    scene.now += 600
    assert scene.beat().state is State.IMPROVING
    scene.now += 600
    run = scene.beat()
    assert (run.state, run.verdict.findings[0].code) == (State.STALLED, "stalled")
    assert scene.beat() is run
    assert scene.log(1).state is State.IMPROVING


def test_a_diverged_run_with_no_metric_is_stopped_but_only_on_its_own_points(scene):
    scene.beat(), scene.log(1, *[math.nan] * 30, tag="loss")
    assert scene.watch("auto", on_plateau="cut-lr").state is State.DIVERGED
    scene.beat(started=ev.EPOCH + scene.step)
    assert not scene.beat().mail.request
    run = scene.log(math.nan, tag="loss")
    assert (run.state, run.mail.lr_scale) == (State.REQUESTED, 1)


def test_the_clock_of_the_host_before_a_requeue_makes_no_evaluation_new(scene):
    scene.beat(), scene.log(1, 2, 2), scene.watch()
    scene.beat(host="node8", started=ev.EPOCH)
    assert scene.beat().state is State.HELD
    assert scene.log(2).mail.request.target == scene.wait(0).verdict.standing.target


def test_a_cut_that_no_job_takes_up_is_not_repeated_and_stops_nothing(scene):
    scene.log(1), scene.watch(on_plateau="cut-lr"), scene.log(2, 2)
    run = scene.log(2, 2, 2, 2)
    assert (run.state, run.mail.lr_scale, run.mail.request) == (State.HELD, 0.5, None)
    assert "take up the rate cut" in run.why
    assert [entry.event for entry in run.mail.journal] == ["cut"]


def test_a_late_flush_after_the_receipt_is_no_new_job(scene):
    scene.beat(), scene.log(1), scene.watch()
    scene.mailbox.write_receipt(Receipt("one", "finished"))
    scene.wait(1), scene.wait(120)
    assert scene.log(2, 2, 2).state is State.FINISHED


def test_a_dead_jobs_card_does_not_hide_the_job_that_has_the_folder_now(scene):
    scene.beat(), scene.log(1), scene.watch()
    scene.mailbox.post(Request("one"))
    assert scene.wait(60).state is State.DEAD
    request = [scene.log(2) for _ in range(10)][-1].mail.request
    assert (request.attempt, request.automatic) == (None, True)


def test_a_resumed_job_whose_heartbeat_jams_keeps_its_fresh_patience(scene):
    scene.beat(patience_from=20), scene.log(1, *[2] * 20), scene.watch(patience=12)
    assert [scene.log(2) for _ in range(11)][-1].state is State.WAITING
    assert scene.log(2).state is State.REQUESTED


def test_a_run_that_breaks_the_judge_is_a_problem_and_the_others_are_still_stopped(tmp_path, monkeypatch):
    judge = judging.judge
    monkeypatch.setattr(
        judging, "judge", lambda run, *terms: 1 / 0 if run.name == "a" else judge(run, *terms)
    )
    monitor = Monitor([tmp_path], Rule(patience=1), armed=True)
    for step in range(2):
        for name in "ab":
            ev.write(tmp_path / name, [ev.scalar("val_loss", step, 1 + step)])
        snapshot = monitor.step()
    assert [problem.path.name for problem in snapshot.problems] == ["a"]
    assert [path.parent.name for path in tmp_path.glob("*/STOP")] == ["b"]
    preview = monitor.preview(Rule(patience=5))
    monitor.step()
    assert [run.run.name for run in preview.result(30)] == ["b"]


def test_a_cancel_holds_in_a_run_that_once_restarted(scene):
    scene.log(3, 1, 2)
    scene.step = 2
    scene.log(2, name=LATER_FILE), scene.watch()
    assert scene.log(2, name=LATER_FILE).state is State.REQUESTED
    requests.ask(scene.mailbox, "seconded")
    requests.cancel(scene.mailbox)
    assert scene.log(2, name=LATER_FILE).state is State.WAITING


def waits_its_full_patience(scene, **options):
    return [scene.log(2, **options).state for _ in range(2)] == [State.WAITING, State.REQUESTED]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_request_that_is_taken_back_late_still_buys_full_patience(scene, is_restarted):
    scene.log(1), scene.watch(), scene.log(2, 2), scene.log(2, 2, 2)
    requests.cancel(scene.mailbox)
    if is_restarted:
        scene.watch()
    assert waits_its_full_patience(scene)


def test_a_job_with_no_card_that_is_resumed_from_before_its_stop_gets_full_patience(scene):
    scene.log(1), scene.watch(), scene.log(2, 2), scene.log(2, 2, 2)
    scene.mailbox.remove_request()
    scene.step = 4
    assert waits_its_full_patience(scene, name=LATER_FILE)


@pytest.mark.parametrize(("resume", "is_watched"), [(True, True), (True, False), (False, True)])
def test_a_job_that_never_tells_its_step_gets_full_patience_after_a_stop(scene, resume, is_watched):
    with esmon.Job(scene.folder) as job:
        scene.log(1), scene.watch()
        scene.mailbox.stop_path.touch()
        assert job.should_stop()
    scene.log(2, 2, 2)  # a late flush
    with esmon.Job(scene.folder, resume):
        scene.wait(0) if is_watched else scene.watch()
        assert waits_its_full_patience(scene)


@pytest.mark.parametrize("is_removed", [False, True])
def test_the_request_to_an_earlier_run_with_no_card_neither_hides_nor_delays_the_next(scene, is_removed):
    scene.log(1), scene.watch(), scene.log(2, 2)
    if is_removed:
        scene.mailbox.remove_request()
    scene.step = 0
    assert scene.log(0.5, name=LATER_FILE).state is State.IMPROVING
    assert scene.log(2, 2, name=LATER_FILE).mail.request.best_value == 0.5


def test_hours_of_idleness_before_a_run_do_not_keep_it_alive_after_it(scene):
    scene.log(1), scene.watch(armed=False), scene.wait(36_000), scene.log(2, 2)
    assert scene.wait(600).state is State.QUIET


def test_a_mode_given_after_arming_is_heeded(scene):
    scene.log(1, 2, tag="val_acc"), scene.watch()
    scene.monitor.use(Rule("val_acc", "min", patience=9))
    assert scene.wait(0).verdict.metric.mode == "min"


def test_a_long_run_is_judged_again_at_each_evaluation_but_not_at_each_step(scene, monkeypatch):
    monkeypatch.setattr(judging, "LONG_RUN", 0)
    monkeypatch.setattr(judging, "_JUDGING_SHARE", 1e-12)
    scene.log(1, 1, tag="loss"), scene.log(1), scene.watch()
    verdict = scene.log(2).verdict
    assert scene.log(1, tag="loss").verdict is verdict
    assert scene.log(2).state is State.REQUESTED


def test_every_state_has_a_why_and_a_new_run_is_not_called_quiet(scene):
    scene.beat(), scene.log(2)
    first = scene.watch()
    assert not any("quiet" in line for line in Narrator().changes(Snapshot((first,))))
    whys = [first.why, scene.log(1).why, scene.log(3).why]
    assert whys == ["no sign of life", "new best", "1 evaluation left to improve"]


@pytest.mark.parametrize(
    ("stopping", "beats", "phrase"),
    [
        (False, False, "nobody listening"),
        (True, False, "seen, but the job died"),
        (True, True, "seen, but no receipt yet"),
        (False, True, "the job is alive"),
    ],
)
def test_waiting_for_a_stop_tells_the_living_from_the_dead(scene, stopping, beats, phrase):
    scene.beat(stopping=stopping)
    requests.ask(scene.mailbox, "enough")
    awaited = Awaited(scene.mailbox)
    for second in range(31):
        if beats:
            scene.beat()
        if (answer := awaited.look(second, is_last=second == 30)) and answer.status:
            break
    assert answer.phrase.startswith(phrase)
    assert second == (30 if beats else 8)


def test_a_finding_that_comes_and_goes_is_told_once(scene):
    scene.log(2)
    plain = scene.watch()
    flagged = replace(plain, verdict=plain.verdict._replace(findings=(Finding("overfitting", 1, "it rose"),)))
    narrator = Narrator()
    lines = [line for run in (flagged, plain, flagged) for line in narrator.changes(Snapshot((run,)))]
    assert sum("it rose" in line for line in lines) == 1


def test_a_card_that_cannot_be_read_for_a_moment_still_counts(scene):
    scene.beat(patience_from=3), scene.log(1, 2, 2), scene.watch(), scene.beat()
    scene.mailbox.path_of("job.json").write_text('{"attem')
    run = scene.log(2, 2)
    assert (run.state, run.mail.attempt, run.mail.request) == (State.WAITING, "one", None)
    assert scene.log(2).mail.request.attempt == "one"
    scene.beat()
    assert not scene.monitor.step().problems


def test_a_receipt_that_could_not_be_read_is_read_again(scene, monkeypatch):
    def stale(*_):
        raise OSError(errno.ESTALE, "Stale file handle")

    scene.beat(), scene.log(1), scene.watch()
    scene.mailbox.write_receipt(Receipt("one", "finished"))
    with monkeypatch.context() as failing:
        failing.setattr(os, "pread", stale)
        assert scene.wait(1).mail.problems
    assert scene.wait(60).state is State.FINISHED


def test_a_stop_is_explained_only_by_a_finding_that_speaks_for_it():
    def why(*codes):
        findings = tuple(Finding(code, 1, "") for code in codes)
        return describe(Verdict(due=Stop(9, "no improvement"), findings=findings), Mail(), alive=True)[1]

    assert (why("disagreement", "overfitting"), why("schedule")) == ("overfitting", "no improvement")
