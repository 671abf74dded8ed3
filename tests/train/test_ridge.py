import runpy
from pathlib import Path


def test_the_early_stopped_weights_are_near_ridges_and_far_from_least_squares(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "ridge.py", run_name="__main__")
    _, _, *rows = (line.split() for line in capsys.readouterr().out.splitlines())
    by_step, by_length, unpenalised = (float(row[-2].removesuffix("%")) for row in rows)
    assert by_length < 15 and by_step < 30 and unpenalised > 100
