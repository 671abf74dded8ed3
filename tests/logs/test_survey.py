import eventfiles as ev
import pytest
from runs import read

from esmon.logs import survey


def outline(run):
    return run.name, run.path, run.points, sorted(run.series)


@pytest.mark.parametrize("add_scalars_without_a_root_file", [False, True])
def test_reading_in_shares_finds_the_same_runs(tmp_path, monkeypatch, add_scalars_without_a_root_file):
    for number in range(6):
        folders = [f"keras{number}/train", f"keras{number}/validation", f"torch{number}/loss_val"]
        folders += [f"torch{number}/loss_train" if add_scalars_without_a_root_file else f"torch{number}"]
        for folder in (*folders, f"hf{number}", f"hf{number}/tb"):
            ev.write(tmp_path / folder, ev.curve("loss", [2, 1]))
    (tmp_path / "hf3" / "events.out.tfevents.1").write_text("no events here " * 9)
    monkeypatch.setattr(survey, "SHARE", 1)
    library = read(tmp_path)
    assert (len(library.runs), len(library.problems)) == (18, 1)
    assert survey.survey([tmp_path], outline) == (list(map(outline, library.runs.values())), library.problems)
