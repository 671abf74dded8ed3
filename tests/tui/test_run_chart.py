from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tui.scenes import restored, run

from esmon.control.mailbox import Mail
from esmon.control.messages import Request
from esmon.judge.verdict import Finding, Hold, Stop, Verdict
from esmon.series import Series
from esmon.tui.rows import Rows
from esmon.tui.run_chart import RunChart

pytestmark = pytest.mark.filterwarnings("error")
TRAINING = Series.of("train/loss", [100, 700], [0.9, 0.3])


def segments(snapshot, size=(78, 20)):
    chart = RunChart()
    chart.show(snapshot)
    return chart.draw(*size)


def lines(snapshot, size=(78, 20)):
    return ["".join(segment.text for segment in line) for line in segments(snapshot, size)]


def text(snapshot, size=(78, 20)):
    return "\n".join(lines(snapshot, size))


def holding(snapshot, *series, **changes):
    return replace(snapshot, run=replace(snapshot.run, series={s.name: s for s in series}), **changes)


def test_the_patience_window_runs_from_the_best_to_the_latest_evaluation():
    *picture, key = lines(run("a", stop=Stop(700, "")))
    (best,) = (line.index("◆") for line in picture if "◆" in line)
    (axis,) = (line for line in picture if "└" in line)
    assert (axis.index("━"), axis.rindex("━")) == (best, 77)
    assert {line.index("┆") for line in picture if "┆" in line} == {77}
    assert key == "◆ best 0.4 @ 400   ━━ patience 3/5   ┆ rule fired @ 700"


def test_a_request_and_a_receipt_outrank_the_rules_own_firing():
    asked = replace(run("a", stop=Stop(500, "")), mail=Mail(request=Request(stop_step=600)))
    assert "stop requested @ 600" in text(asked)
    assert "stopped @ 730" in text(restored("a", 400, last_step=730))


def test_a_receipt_gives_the_restored_step_and_the_test_scores():
    shown = text(restored("a", 300, 700, restored_value=0.5, test={"accuracy": 0.97, "loss": None}))
    assert "restored: step 300 · val/loss 0.5 · test accuracy 0.97\n" in shown + "\n"


def test_holds_are_shown_until_the_job_has_ended():
    standing = replace(run("a").verdict.standing, holds=(Hold("trend", "may still be improving"),))
    held = run("a", standing=standing)
    assert "trend: may still be improving" in text(held)
    assert "trend" not in text(replace(held, mail=restored("a", 400, 700).mail))


def test_training_loss_shares_a_chart_with_a_loss_but_not_with_a_score():
    assert "train/loss" in text(run("a", others=[TRAINING], training_loss="train/loss"))
    score = run("a", metric="val/accuracy", mode="max", others=[TRAINING], training_loss="train/loss")
    assert "train/loss" not in text(score)
    tall = text(score, (78, 40))
    assert "train/loss" in tall
    assert tall.count("└") == 2


def test_a_tall_chart_of_a_loss_has_the_score_under_it():
    score = Series.of("val/accuracy", [100, 700], [0.5, 0.9])
    upper, lower, _ = text(run("a", others=[score], validation_score=score.name), (78, 40)).split("└")
    assert "val/loss" in upper
    assert "val/accuracy 0.9" in lower


def test_a_training_loss_far_below_does_not_flatten_the_metric():
    training = Series.of("train/loss", [100, 700], [1, 1e-12])
    shown = text(run("a", values=[2, 1, 0.2, 0.3], others=[training], training_loss="train/loss"))
    assert "train/loss 1e-12 (below the chart)" in shown
    assert "0.2 ┤" in shown


def test_a_run_with_nothing_to_judge_is_drawn_and_says_why():
    other = Series.of("a/norm", [1, 2], [3, 4])
    verdict = Verdict(refusal="only test metrics", training_loss="train/loss")
    shown = text(holding(run("a"), other, TRAINING, verdict=verdict))
    assert "train/loss 0.3" in shown
    assert "not judged: only test metrics" in shown
    assert "a/norm 4" in text(holding(run("a"), other, verdict=Verdict()))
    assert "└" not in text(holding(run("a"), verdict=Verdict()))


def test_superseded_points_are_dim_and_current_ones_are_not():
    series = Series.of("val/loss", [0, 50, 100, 50, 60], [1, 1, 2, 1, 1])
    series = replace(series, superseded=np.array([False, True, True, False, False]))
    drawn = segments(holding(run("a"), series, verdict=Verdict()))[2:]
    rows = [{bool(s.style.dim) for s in line if "⠀" < s.text[0] <= "⣿"} for line in drawn]
    *upper, lowest = (row for row in rows if row)
    assert len(upper) > 5
    assert all(row == {True} for row in upper)
    assert False in lowest


def test_long_findings_leave_room_for_the_chart():
    drawn = lines(run("a", findings=(Finding("overfitting", 1, "words " * 500),)))
    assert len(drawn) == 20
    assert drawn[-1].endswith("words …")
    assert sum("│" in line or "┤" in line for line in drawn) >= 10


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats()), min_size=1, max_size=6),
    st.sampled_from(["min", "max"]),
    st.tuples(st.integers(1, 120), st.integers(4, 40)),
)
def test_any_numbers_can_be_drawn_at_any_size(points, mode, size):
    steps, values = zip(*points, strict=True)
    snapshot = run("a", values=values, mode=mode, training_loss="train/loss")
    snapshot = holding(snapshot, Series.of("val/loss", steps, values), TRAINING)
    assert ("└" in text(snapshot, size)) or size[0] < 40 or size[1] < 9
    assert len(Rows().draw([snapshot], snapshot, size[0])) == 2
