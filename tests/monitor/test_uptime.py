"""The seconds that an audit gives, whatever a log's clock is like."""

import eventfiles as ev
import pytest

STEPS = range(1, 101)  # ten seconds each


def held_out(step):
    """Best at step 20, so that a patience of 2 stops at 40."""
    return abs(step - 20) + 1


def rows(clock, steps=STEPS, run=""):
    return "".join(f"{s},{1 / s},{'' if s % 10 else held_out(s)},{clock(s)},{run}\n" for s in steps)


@pytest.fixture
def seconds(audit, tmp_path):
    """Spent and saved, in the last run."""

    def of(table=None):
        if table:
            (tmp_path / "log.csv").write_text("step,loss,val_loss,elapsed,run\n" + table)
        run = audit(tmp_path, "--patience", 2)["runs"][-1]
        return run["spent"]["seconds"], run["saved"]["seconds"]

    return of


CLOCKS = {
    "whole": lambda step: 10 * step,
    "at evaluations alone": lambda step: "" if step % 10 else ev.EPOCH + 10 * step,
    "with a blank": lambda step: "" if step == 33 else 10 * step,
    "blank at both ends": lambda step: 10 * step if 5 < step < 90 else "",
    "begun again on resuming": lambda step: 10 * (step if step <= 55 else step - 55),
    "begun again each epoch": lambda step: 10 * ((step - 1) % 10 + 1),
    "put back an hour": lambda step: ev.EPOCH + 10 * step - 3600 * (step > 33),
    "with blanks and a night in a queue": lambda step: "" if step % 2 else 10 * step + 40_000 * (step > 70),
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_a_tables_clock_may_have_blanks_or_go_back(seconds, clock):
    assert seconds(rows(clock)) == pytest.approx((1000, 600))


def test_another_runs_rows_take_no_time(seconds):
    clock = CLOCKS["at evaluations alone"]
    assert seconds(rows(clock, run="a") + rows(clock, run="b")) == pytest.approx((1000, 600))


@pytest.mark.parametrize(
    "clock", [lambda step: 10 + step * 7 % 5, lambda step: 10 + (step % 9 == 0), lambda step: ""]
)
def test_durations_and_blanks_are_no_clock(seconds, clock):
    assert seconds(rows(clock)) == (None, None)


def job(folder, began, steps):
    events = []
    for step in steps:
        events.append(ev.scalar("loss", step, 1 / step, began + 10 * step))
        if step % 10 == 0:
            events.append(ev.scalar("val_loss", step, held_out(step), began + 10 * step))
    ev.write(folder, events, f"events.out.tfevents.{began:.0f}.host")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [(STEPS, (1000, 600)), (STEPS[50:], (1250, 850))],
    ids=["an earlier job in the folder is not counted", "work that a resume repeats is"],
)
def test_a_second_start(seconds, tmp_path, steps, expected):
    job(tmp_path, ev.EPOCH, STEPS[:75])
    job(tmp_path, ev.EPOCH + 86_400, steps)
    assert seconds() == pytest.approx(expected)
