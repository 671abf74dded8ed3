import eventfiles as ev
import pytest

from esmon.cli import config
from esmon.settings import Delta, Rule


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("a", "big/b"):
        ev.write(tmp_path / "runs" / name, ev.curve("val_loss", [1, 2, 2, 2, 2, 2]))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def stops(document):
    return [run["stop"] and run["stop"]["step"] for run in document["runs"]]


def test_flags_beat_variables_which_beat_overrides_which_beat_the_file(project, audit, monkeypatch):
    (project / "esmon.toml").write_text('patience = 1\n[runs."big/*"]\npatience = 2\n')
    assert stops(audit("runs")) == [1, 2]
    monkeypatch.setenv("ESMON_PATIENCE", "3")
    assert stops(audit("runs")) == [3, 3]
    assert stops(audit("runs", "--patience", 4)) == [4, 4]


def test_pyproject_is_found_from_a_folder_below_it(project, audit, monkeypatch):
    (project / "pyproject.toml").write_text("[tool.esmon]\npatience = 1\nwarmup = 3\n")
    monkeypatch.chdir("runs")
    assert stops(audit(".")) == [3, 3]


def test_settings_never_come_from_a_runs_folder(project, esmon, monkeypatch):
    (project / "runs/a/esmon.toml").write_text("metric = 'planted'\n")
    monkeypatch.chdir("runs/a")
    status, _, err = esmon("audit", ".")
    assert (status, "ignored" in err) == (0, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pateince = 3", "did you mean patience"),
        ("patience = 2.5", "patience must be"),
        ("lr-floor = '1/0'", "lr-floor must be"),
        ("runs = 3", "a table for each pattern"),
        ("patience =", "line 1"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(project, esmon, text, cause):
    (project / "esmon.toml").write_text(text + "\n")
    status, _, err = esmon("audit", "runs")
    assert status == 2
    assert "esmon.toml" in err
    assert cause in err


def test_a_saved_rule_loads_again_and_the_rest_of_the_file_is_kept(project):
    (project / "esmon.toml").write_text("# ours\nmin_delta = 1\nwarmup = 9\n[runs.a]\npatience = 2\n")
    rule = Rule(patience=7, min_delta=Delta(0.001, relative=True))
    assert "# ours" in config.save(rule, []).read_text()
    loaded, [override] = config.load({}, [])
    assert (loaded, override.changes) == (rule, {"patience": 2})
