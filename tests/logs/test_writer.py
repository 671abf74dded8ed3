import math

import pytest
from jobs import disk_full_at, logged, starts

from esmon.logs.writer import EventWriter


def write(folder, steps, first_step=0):
    writer = EventWriter(folder, first_step)
    for step in steps:
        writer.add(step, {"loss": step})
    writer.flush()
    writer.close()


def test_tensorboard_reads_what_was_flushed_and_nothing_sooner(tmp_path):
    writer = EventWriter(tmp_path)
    writer.add(3, {"loss": 0.5, "précision": math.inf})
    assert writer.path.stat().st_size == 0
    writer.flush()
    assert logged(tmp_path, "loss") == [(3, 0.5)]
    assert logged(tmp_path, "précision") == [(3, math.inf)]
    assert starts(tmp_path) == []
    writer.close()


def test_later_files_mark_where_they_start_and_sort_in_order(tmp_path):
    write(tmp_path, [1, 2, 3])
    write(tmp_path, [3, 4], first_step=3)
    write(tmp_path, [1])
    assert starts(tmp_path) == [3, 0]
    assert [step for step, _ in logged(tmp_path, "loss")] == [1, 2, 3, 3, 4, 1]


def test_a_flush_cut_short_by_a_full_disk_is_completed_by_the_next(tmp_path):
    writer = EventWriter(tmp_path)
    writer.add(1, {"loss": 1})
    with disk_full_at(55), pytest.raises(OSError):
        writer.flush()
    assert writer.path.stat().st_size == 55
    writer.add(2, {"loss": 2})
    writer.flush()
    writer.close()
    assert logged(tmp_path, "loss") == [(1, 1), (2, 2)]


def test_a_job_that_logs_nothing_leaves_no_file(tmp_path):
    EventWriter(tmp_path).close()
    assert not list(tmp_path.iterdir())
