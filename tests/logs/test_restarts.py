import os
import tempfile
import time
from pathlib import Path

import eventfiles as ev
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import current, only_run, read

from esmon.judge import judge
from esmon.logs.library import Library
from esmon.logs.writer import EventWriter
from esmon.settings import Rule


class Job:
    """Writes event files as a job would, on one clock."""

    def __init__(self, folder):
        self.folder, self.now = folder, ev.EPOCH
        self.start()

    def start(self):
        self.now += 100
        self.name = f"events.out.tfevents.{self.now:.0f}.host"
        return self

    def log(self, step, folder="", **values):
        for tag, value in values.items():
            self.now += 1
            ev.write(self.folder / folder, [ev.scalar(tag, step, value, self.now)], self.name)
        return self

    def epochs(self, steps, losses):
        for step, loss in zip(steps, losses, strict=True):
            self.log(step, loss=1, val_loss=loss)
        return self

    @property
    def run(self):
        return only_run(self.folder)

    @property
    def evaluations(self):
        return current(self.run, "val_loss")


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_a_resume_supersedes_the_abandoned_points_and_loses_none(job):
    job.epochs([10, 20, 30, 40], [4, 3, 0.5, 2]).start().epochs([30], [2.5])
    assert job.evaluations == [(10, 4), (20, 3), (30, 2.5)]
    assert (len(job.run.series["val_loss"]), job.run.restarts) == (5, (30,))


def test_training_going_back_supersedes_validation_before_any_new_evaluation(job):
    job.epochs([10, 20, 30, 40], [4, 3, 2, 1]).start().log(25, loss=1)
    assert job.evaluations == [(10, 4), (20, 3)]
    assert job.run.series["val_loss"].doubt


def test_a_start_marker_supersedes_every_series_on_its_axis(job):
    job.epochs([10, 20, 30], [4, 3, 2]).start()
    ev.write(job.folder, [ev.start(20, job.now)], job.name)
    assert job.evaluations == [(10, 4)]


def test_a_restart_spares_a_series_on_another_axis(job):
    for epoch in range(6):
        job.log(epoch, loss=1).log(100 * (epoch + 1), val_loss=epoch)
    job.start().log(4, loss=1)
    assert len(job.evaluations) == 6
    job.log(500, val_loss=9)
    assert job.evaluations[3:] == [(400, 3), (500, 9)]


def test_a_start_from_the_beginning_supersedes_everything(job):
    job.epochs([0, 1, 2], [3, 2, 1]).log(900, val_acc=0.9).start()
    job.log(0, val_loss=7, loss=1)  # Keras logs validation first
    assert (job.evaluations, current(job.run, "val_acc")) == ([(0, 7)], [])


def test_a_new_start_with_another_logging_interval_is_a_beginning(job):
    job.epochs([10, 20, 200], [0.1, 2, 2]).start().epochs([100, 200], [5, 4])
    assert job.evaluations == [(100, 5), (200, 4)]


def test_training_logged_at_the_batch_index_is_no_restart(job):
    for epoch in range(3):
        for batch in range(4):
            job.log(batch, loss=1)
        job.log(epoch, val_loss=3 - epoch)
    job.log(0, loss=1)
    assert (len(job.evaluations), len(current(job.run, "loss")), job.run.restarts) == (3, 13, ())


def test_a_score_with_no_split_shows_a_batch_index_too(job):
    for epoch in range(3):
        job.log(0, loss=3).log(1, loss=2).log(2, loss=1).log(epoch, mAP=epoch)
    assert current(only_run(job.folder), "mAP") == [(0, 0), (1, 1), (2, 2)]


def test_epochs_whose_steps_overlap_are_no_restarts(job):
    for epoch in range(4):
        for batch in range(5):
            job.log(3 * epoch + batch, loss=1)
        job.log(3 * epoch + 4, val_loss=epoch)
    assert current(only_run(job.folder), "val_loss") == [(4, 0), (7, 1), (10, 2), (13, 3)]


def test_a_job_that_has_just_started_afresh_keeps_its_metric(job, audit):
    job.epochs([10, 20, 30], [3, 2, 1]).start().log(0, loss=9)
    [run] = audit(job.folder)["runs"]
    assert (run["metric"], run["evaluations"], run["best"], run["stop"]) == ("val_loss", 0, None, None)


def test_validation_logged_at_the_batch_index_is_not_judged(job, audit):
    for epoch in range(3):
        job.log(epoch, loss=1)
        for batch in range(4):
            job.log(batch, val_loss=batch)
    assert audit(job.folder)["runs"][0]["metric"] is None


def test_validation_logged_for_each_batch_on_a_counter_of_its_own_is_not_acted_on(job):
    for epoch in range(2):
        job.log(100 * epoch, loss=1).now += 60
        job.log(100 * epoch + 99, loss=1)
        for batch in range(5):
            job.log(5 * epoch + batch, val_loss=batch)
        assert job.run.series["val_loss"].doubt
    assert job.run.series["val_loss"].per_batch


def test_training_that_is_logged_less_often_than_validation_casts_no_doubt(job):
    for step in range(30):
        job.log(step, **({} if step % 10 else {"loss": 1}), val_loss=1)
    assert not job.run.series["val_loss"].doubt


@pytest.mark.parametrize("step", [0, 20, 30, 31])
@pytest.mark.parametrize("in_a_new_file", [True, False])
def test_an_evaluation_after_training_is_not_current(job, step, in_a_new_file):
    job.epochs([10, 20, 30], [3, 2, 4])
    (job.start() if in_a_new_file else job).log(step, val_loss=0.1)
    assert job.evaluations == [(10, 3), (20, 2), (30, 4)]
    assert job.run.series["val_loss"].doubt


def test_an_evaluation_between_two_spells_of_training_erases_nothing(job):
    job.epochs([10, 20], [3, 2]).start().log(0, val_loss=0.1).start().epochs([30], [4])
    assert job.evaluations == [(10, 3), (20, 2), (30, 4)]


def test_of_evaluations_repeated_at_a_step_the_last_stands(job):
    for step in range(4):
        job.log(step, loss=1, val_loss=9).log(step, val_loss=step)
    assert job.evaluations == [(step, step) for step in range(4)]


def test_a_sanity_check_gives_way_to_the_first_real_evaluation(job):
    job.log(0, val_loss=0.1).epochs([0], [5])
    assert job.evaluations == [(0, 5)]


def test_a_series_with_no_steps_uses_its_order(job):
    job.epochs([0, 0, 0], [3, 2, 4])
    assert job.evaluations == [(0, 3), (1, 2), (2, 4)]


def test_a_second_fit_supersedes_the_first_across_split_folders(job):
    for losses in ([3, 2, 1], [5]):
        job.start()
        for epoch, loss in enumerate(losses):
            job.log(epoch, "validation", epoch_loss=loss).log(epoch, "train", epoch_loss=1)
    assert current(job.run, "validation/epoch_loss") == [(0, 5)]


def test_evaluations_that_lag_behind_training_are_not_acted_on(job):
    for epoch in range(4):
        job.log(epoch, "train", epoch_loss=1).log(epoch, "validation", epoch_loss=1)
    assert not job.run.series["validation/epoch_loss"].doubt
    for epoch in range(4, 10):
        job.log(epoch, "train", epoch_loss=1)
    assert job.run.series["validation/epoch_loss"].doubt


def write_at_once(folder, *curves):
    for number, losses in enumerate(curves):
        events = [
            ev.scalars({"loss": 1, "val_loss": loss}, step, ev.EPOCH + 10 * step + number)
            for step, loss in enumerate(losses)
        ]
        ev.write(folder, events, f"events.out.tfevents.{ev.EPOCH + number:.0f}.host")
    return read(folder)


def test_ranks_that_log_the_same_values_count_once(tmp_path):
    library = write_at_once(tmp_path, [3, 2, 4, 5], [3, 2, 4])
    [run] = library.runs.values()
    assert (current(run, "val_loss"), library.problems) == ([(0, 3), (1, 2), (2, 4), (3, 5)], [])
    assert not run.series["val_loss"].doubt


def test_two_jobs_in_one_folder_are_reported_and_not_acted_on(tmp_path):
    library = write_at_once(tmp_path, [3, 2, 4, 5], [9, 0.1, 9])
    [run] = library.runs.values()
    assert current(run, "val_loss") == [(0, 3), (1, 2), (2, 4), (3, 5)]
    assert "second job" in library.problems[0].message
    assert run.series["val_loss"].doubt


def test_the_callbacks_figures_come_before_those_of_a_logger_beside_it(tmp_path):
    writer = EventWriter(tmp_path)
    for step in range(4):
        ev.write(tmp_path, [ev.scalars({"val_loss": 9, "extra": 1}, step, time.time())], "tfevents.host")
        writer.add(step, {"val_loss": step})
        writer.flush()
    os.utime(writer.path, (time.time() + 1,) * 2)
    writer.close()
    library = read(tmp_path)
    [run] = library.runs.values()
    assert current(run, "val_loss") == [(step, step) for step in range(4)]
    assert (set(run.series), library.problems) == ({"val_loss", "logger/val_loss", "extra"}, [])
    assert not run.series["val_loss"].doubt


def test_a_job_started_by_mistake_does_not_hide_the_one_that_went_on(tmp_path):
    [run] = write_at_once(tmp_path, [9, 8, 7, 6, 5, 4, 3], [1, 1]).runs.values()
    assert current(run, "val_loss")[-1] == (6, 3)
    assert not run.series["val_loss"].doubt


@given(
    st.lists(
        st.tuples(st.sampled_from(["loss", "val_loss", "val_loss", None]), st.integers(0, 5)), max_size=25
    )
)
def test_following_restarts_gives_what_reading_whole_gives(script):
    def outline(library):
        return [
            (run.restarts, series.name, series.doubt, series.steps.tolist(), current(run, series.name))
            for run in library.runs.values()
            for series in run.series.values()
        ]

    with tempfile.TemporaryDirectory() as folder:
        job, following = Job(Path(folder)), Library([Path(folder)])
        for number, (tag, step) in enumerate(script):
            job.log(step, **{tag: number}) if tag else job.start()
            following.refresh()
            assert outline(following) == outline(read(job.folder))


def test_a_table_appended_to_after_a_resume(tmp_path):
    rows = "step,loss,val_loss\n1,1,\n2,1,4\n3,1,\n4,1,0.5\n5,1,\n3,1,\n"
    (tmp_path / "log.csv").write_text(rows)
    assert current(only_run(tmp_path), "val_loss") == [(2, 4)]


@pytest.mark.parametrize(("last_trained", "last_evaluation"), [(16, (16, 2)), (17, (17, 1))])
def test_an_evaluation_one_step_on_counts_if_training_took_that_step(job, last_trained, last_evaluation):
    job.epochs([8, 12, 16], [4, 3, 2]).log(last_trained, loss=1).log(17, val_loss=1)
    assert job.evaluations[-1] == last_evaluation


@pytest.mark.parametrize(
    ("table", "seconds_later", "metric", "best"),
    [
        ([0.9, 0.8], 3600, "log/val_loss", 0.8),  # another job
        ([0.9, 0.8], 30, "val_loss", 0.125),  # both were copied at once
        ([0.5, 0.25, 0.12], 3600, "val_loss", 0.125),  # saved from the events, rounded
        ([50, 25, 12.5], 3600, "val_loss", 0.125),
    ],
)
def test_a_later_jobs_table_supersedes_old_events_but_a_copy_does_not(
    job, table, seconds_later, metric, best
):
    job.epochs([1, 2, 3], [0.5, 0.25, 0.125])
    path = job.folder / "log.csv"
    path.write_text("epoch,loss,val_loss\n" + "".join(f"{n},1,{value}\n" for n, value in enumerate(table)))
    os.utime(job.folder / job.name, (job.now,) * 2)
    os.utime(path, (job.now + seconds_later,) * 2)
    verdict = judge(job.run, Rule())
    assert (verdict.metric.name, verdict.best.value) == (metric, best)
