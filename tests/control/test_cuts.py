import pytest
from jobs import disk_full_at

import esmon
from esmon.control.cuts import next_scale
from esmon.control.mailbox import Mailbox
from esmon.settings import Rule


@pytest.fixture
def mailbox(tmp_path, every_call_looks):
    return Mailbox(tmp_path)


@pytest.mark.parametrize(
    ("settings", "scales"),
    [
        ({}, [2**-n for n in range(1, 11)]),
        ({"lr_factor": 0.1, "lr_floor": 0.01}, [0.1, 0.01]),
        ({"lr_factor": 0.1, "lr_floor": 0.05}, [0.1, 0.05]),
        ({"on_plateau": "stop"}, []),
    ],
)
def test_cuts_go_down_to_the_floor_and_then_the_run_stops(settings, scales):
    rule, found = Rule(**{"on_plateau": "cut-lr", **settings}), [1.0]
    while scale := next_scale(rule, found[-1]):
        found.append(scale)
    assert found[1:] == pytest.approx(scales)


def test_a_cut_counts_as_applied_only_once_the_job_asks_for_the_factor(tmp_path, mailbox):
    with esmon.Job(tmp_path) as job:
        assert job.lr_scale(5) == 1
        assert mailbox.post_cut(job.card.attempt, 0.5, 10)
        assert not mailbox.post_cut(job.card.attempt, 0.5, 10)  # a second monitor
        assert not job.should_stop(11)
        assert (mailbox.read().lr_scale, mailbox.read().cuts) == (0.5, ())
        assert [job.lr_scale(12), job.lr_scale(13)] == [0.5, 0.5]
        assert mailbox.post_cut(job.card.attempt, 0.25, 20)
        assert not mailbox.post_cut(job.card.attempt, 0.5, 10)  # one that lags
        assert job.lr_scale(21) == 0.25
    mail = mailbox.read()
    assert mail.cuts == ((12, 0.5), (21, 0.25))
    story = [(entry.event, entry.step, entry.scale) for entry in mail.journal if entry.scale]
    assert story == [("cut", 10, 0.5), ("applied", 12, 0.5), ("cut", 20, 0.25), ("applied", 21, 0.25)]


@pytest.mark.parametrize(("step", "cuts"), [(30, ((12, 0.5),)), (8, ((8, 0.5),))])
def test_a_cut_survives_a_requeue_and_not_a_fresh_start(tmp_path, mailbox, step, cuts):
    old = esmon.Job(tmp_path)
    mailbox.post_cut(old.card.attempt, 0.5, 10)
    old.lr_scale(12)
    old.close(KeyboardInterrupt())
    with esmon.Job(tmp_path, resume=True, step=step) as job:
        assert (job.lr_scale(), mailbox.read().cuts) == (0.5, cuts)
    with esmon.Job(tmp_path) as job:
        mailbox.post_cut(old.card.attempt, 0.25, 40)  # a monitor that has not noticed yet
        assert (job.lr_scale(), mailbox.read().lr_scale, mailbox.read().cuts) == (1, 1, ())
        assert mailbox.post_cut(job.card.attempt, 0.5, 3)
        assert job.lr_scale() == 0.5


@pytest.mark.parametrize("text", ["0", "-1", "2", "nan", "half", '{"scale": 0}', "[0.5]"])
def test_a_bare_number_is_a_cut_and_nonsense_is_a_problem(tmp_path, mailbox, caplog, text):
    with esmon.Job(tmp_path) as job:
        (tmp_path / ".esmon/lr_scale").write_text(text)
        assert job.lr_scale() == 1
        assert [path.name for path, _ in mailbox.read().problems] == ["lr_scale"]
        assert "cannot read lr_scale" in caplog.text
        (tmp_path / ".esmon/lr_scale").write_text("0.1\n")
        assert job.lr_scale() == 0.1


def test_a_cut_that_the_disk_refuses_is_loud(mailbox):
    with disk_full_at(0), pytest.raises(OSError):
        mailbox.post_cut(None, 0.5, 1)
    assert mailbox.read().lr_scale == 1
