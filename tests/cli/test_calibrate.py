import json

import numpy as np
import pytest


def write_runs(folder, curves):
    for number, curve in enumerate(curves):
        (run := folder / f"run{number}").mkdir()
        rows = "".join(f"{epoch},{value}\n" for epoch, value in enumerate(curve))
        (run / "metrics.csv").write_text(f"epoch,val_loss\n{rows}")


def calibration(esmon, *arguments):
    status, out, err = esmon("calibrate", *arguments, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


LULL = [1, 0.8, 0.9, 0.9, 0.9, 0.9, 0.6, *[0.7] * 33]


def test_it_picks_the_least_patience_that_outlasts_the_lull_unless_the_loss_is_bearable(esmon, tmp_path):
    write_runs(tmp_path, [LULL] * 10)
    careful = calibration(esmon, tmp_path)["recommended"]
    assert (careful["flags"], careful["regret"], careful["saved"]) == (
        ["--patience", "5"],
        0,
        pytest.approx(0.7),
    )
    bold = calibration(esmon, tmp_path, "--max-regret", "30%")["recommended"]
    assert (bold["patience"], bold["regret"]) == (1, pytest.approx(0.25))
    _, out, _ = esmon("calibrate", tmp_path)
    assert "compute saved" in out and "◆" in out.split("\n", 3)[3] and out.endswith("--patience 5\n")


@pytest.mark.parametrize("options", [[], ["--like", "transformers", "--warmup", 4]])
def test_each_trial_is_what_an_audit_with_its_flags_finds(esmon, audit, tmp_path, options):
    rng, epochs = np.random.default_rng(0), np.arange(50)
    write_runs(tmp_path, [1 + np.exp(-epochs / 6) + epochs / 200 + rng.normal(0, 0.03, 50) for _ in range(4)])
    for trial in calibration(esmon, tmp_path, *options)["trials"][::5]:
        runs = audit(tmp_path, *trial["flags"])["runs"]
        assert trial["saved"] == pytest.approx(np.mean([run["saved"]["steps"] / 50 for run in runs]))
        assert trial["regret"] == pytest.approx(
            np.mean([(run["gave_up"] or {"share": 0})["share"] for run in runs])
        )


def test_it_says_when_there_are_too_few_runs_and_does_not_count_those_too_short(esmon, tmp_path):
    write_runs(tmp_path, [LULL] * 9 + [[1, 2]])
    found = calibration(esmon, tmp_path)
    assert (found["runs"], found["recommended"], found["skipped"][0]["name"]) == (9, None, "run9")
    assert "Too few runs to tell" in esmon("calibrate", tmp_path)[1]


def test_runs_that_improve_to_their_end_get_no_setting(esmon, tmp_path):
    write_runs(tmp_path, [0.9 ** np.arange(20)] * 10)
    assert "let these runs finish" in esmon("calibrate", tmp_path)[1]


@pytest.mark.parametrize("limit", ["much", "2", "nan"])
def test_a_limit_that_is_no_share_is_refused(esmon, tmp_path, limit):
    status, _, err = esmon("calibrate", tmp_path, "--max-regret", limit)
    assert status == 2 and "--max-regret" in err
