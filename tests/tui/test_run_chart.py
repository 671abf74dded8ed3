import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tui.scenes import logged, restored, run, timed

from esmon.control.mailbox import Mail
from esmon.control.messages import Card, Request
from esmon.judge.verdict import Finding, Hold, Stop, Verdict
from esmon.series import Series
from esmon.tui.compare.picture import Comparison
from esmon.tui.overview.listing import Listing
from esmon.tui.overview.rows import Rows
from esmon.tui.run.lens import Lens
from esmon.tui.run.pictures import Glance, Study

pytestmark = pytest.mark.filterwarnings("error")
TRAINING = Series.of("train/loss", [100, 700], [0.9, 0.3])


def segments(snapshot, size=(78, 20)):
    return Glance(snapshot).draw(*size)


def lines(snapshot, size=(78, 20)):
    return ["".join(segment.text for segment in line) for line in segments(snapshot, size)]


def text(snapshot, size=(78, 20)):
    return "\n".join(lines(snapshot, size))


def plain(drawn):
    return "\n".join("".join(segment.text for segment in line) for line in drawn)


def studied(snapshot, size=(70, 22), **lens):
    return plain(Study(snapshot, Lens(**lens)).draw(*size))


def holding(snapshot, *series, **changes):
    return replace(snapshot, run=replace(snapshot.run, series={s.name: s for s in series}), **changes)


def test_the_patience_window_runs_from_the_best_to_the_latest_evaluation():
    *picture, key, _ = lines(run("a", stop=Stop(700, "")))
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
    standing = run("a").verdict.standing._replace(holds=(Hold("trend", "may still be improving"),))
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
    assert "train/loss 1e-12 (below)" in shown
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


def test_the_line_to_beat_restarts_and_rate_cuts_are_marked_where_they_fall():
    standing = run("a").verdict.standing._replace(target=0.3)
    marked = replace(
        logged(run("a", standing=standing), restarts=(100,)), mail=Mail(Card(cuts=((700, 0.25),)))
    )
    shown = studied(marked)
    assert all(part in shown for part in ("to beat 0.3", "↺ restart from 100", "▾ lr cut to ×0.25 @ 700"))
    top, *_, lowest, axis = shown.split("\n")[2:-4]
    assert (top.index("↺"), top.index("▾")) == (axis.index("└") + 1, 69)
    assert "0.3 ┤" in lowest
    assert lowest.index("╌") == axis.index("━")


def test_the_cursor_reads_logged_values_however_much_is_smoothed():
    noisy = run("a", values=[1, 9] * 50, others=[TRAINING], training_loss="train/loss")
    shown = studied(noisy, cursor=3, smoothing=3)
    assert all(part in shown for part in ("val/loss 9", "train/loss 0.9", "step 400", "◆ best 1 @ 100"))


def test_zoom_shows_the_steps_around_the_cursor_and_no_mark_from_outside():
    shown = studied(run("a", values=np.linspace(1, 2, 1000)), cursor=499, zoom=5)
    picture, _, labels = shown.partition("└")
    assert labels.split("\n")[1].split() == ["49,000", "50,000", "51,000"]
    assert "◆" not in picture
    assert "1.5 ┤" in picture


def test_the_time_axis_needs_times():
    labels = studied(timed(run("a"), 36.0), by_time=True).partition("└")[2].split("\n")[1]
    assert labels.split() == ["2h", "4h", "6h"]
    assert "this log has no times" in studied(run("a"), by_time=True)


def test_a_score_shares_its_chart_with_its_training_twin_and_has_the_losses_and_the_rate_beside_it():
    others = [Series.of(name, [100, 700], [0.5, 0.9]) for name in ("train/accuracy", "val/loss", "train/lr")]
    roles = {"validation_loss": "val/loss", "training_loss": "train/loss", "learning_rate": "train/lr"}
    shown = studied(
        run("a", metric="val/accuracy", mode="max", others=[*others, TRAINING], **roles), (150, 40)
    )
    assert re.search("val/accuracy .* train/accuracy .* val/loss .* train/loss", shown)
    assert "train/lr 0.9" in shown


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats()), min_size=1, max_size=6),
    st.sampled_from(["min", "max"]),
    st.tuples(st.integers(1, 120), st.integers(4, 40)),
    st.builds(
        Lens,
        st.none(),
        st.booleans(),
        st.none() | st.booleans(),
        st.integers(0, 3),
        st.integers(0, 5),
        st.none() | st.integers(0, 9),
    ),
)
def test_any_numbers_can_be_drawn_at_any_size(points, mode, size, lens):
    steps, values = zip(*points, strict=True)
    snapshot = run("a", values=values, mode=mode, training_loss="train/loss")
    snapshot = holding(snapshot, Series.of("val/loss", steps, values), TRAINING)
    assert ("└" in text(snapshot, size)) or size[0] < 40 or size[1] < 9
    assert "fault" not in plain(Rows(Listing()).draw([snapshot], size[0]))
    for shown in (snapshot, timed(snapshot, 1.0)):
        assert len(Study(shown, lens).draw(*size)) <= max(size[1], 4)
        assert len(Comparison((shown, timed(run("b"), 1.0)), "val/loss", lens, None).draw(*size)) == size[1]
