import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import current, only_run, read

from esmon.logs.library import Library
from esmon.logs.tables import delimited, reader

CLEAN = "step,loss,val_loss\n500,1.925,\n1000,1.25,0.75\n1500,0.5,1.125\n"
EVALUATIONS = [(1000, 0.75), (1500, 1.125)]


def saved(folder, text, name="log.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(folder)


def points(library):
    return {
        (run.name, name): [
            series.steps.tolist(),
            list(map(repr, series.values.tolist())),
            len(series.current),
        ]
        for run in library.runs.values()
        for name, series in run.series.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000").replace("1500", "1.500"),
        CLEAN.replace("1000", '"1,000"').replace("1500", "1 500"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN + "\0" * 50,
        "Training loss, third run\nbatch,64\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN.replace("\n1000", "\n# warm-up done\n1000"),
        CLEAN.replace("\n", "\n,,\n\n"),
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        CLEAN.replace(",", " ,   ").replace("step", "  STEP"),
        CLEAN.replace("\n1500", "\nstep,loss,val_loss\n1500"),
        CLEAN.replace("1500,0.5,1.125", "val_loss,lr,step\n1.125,0.1,1500"),
        CLEAN.replace(",\n", ",NA\n"),
        CLEAN.replace("0.75", "0.75%"),
        CLEAN.replace("0.75", "tensor(0.7500)").replace("1.125", "\"tensor([1.125], device='cuda:0')\""),
        CLEAN.replace("0,", "0/2000,"),
        CLEAN.replace(",\n", ",-\n").replace(",", "  ").replace("500  1.925  -\n", ""),
        "step,phase,loss\n1000,train,9\n1000,val,0.75\n1500,val,1.125\n",
        "step,phase,loss\n1000,Val.,0.75\n1500,val,1.125\n",
        "step,dataset,loss\n1000,train,9\n1000,val,0.75\n1500,val,1.125\n",
        "|step|val_loss|\n|:--|--:|\n|1000|0.75|\n|1500|1.125|\n",
        CLEAN.replace("step", "Step No."),
        CLEAN.replace("step", "current_steps"),
        "tag,step,value\nloss,1000,9\nval_loss,1000,0.75\nval_loss,1500,1.125\n",
        '{"step": 1000, "val_loss": 0.75, "ok": true}\n\n{"step": 1500, "x": {"y": 2}, "val_loss": 1.125}',
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    library = saved(tmp_path, text)
    [run] = library.runs.values()
    assert current(run, "val_loss" if "val_loss" in run.series else "val/loss") == EVALUATIONS
    assert library.problems == []


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("mean,1,0.1\n", "line 5: has no number for a step"),
        ("2000,1,oops\n", "line 5: val_loss is 'oops'"),
        ("2000,1,0.1,0.2\n", "line 5: has 4 cells"),
        ("2000,1,\0\0\0\0.1\n", "line 5: holds zero bytes"),
        ("2000,1", "line 5: has no line end"),
        ("2000,1,0.", "line 5: has no line end"),
        ("2000,1,0.1", "line 5: has no line end"),
    ],
)
def test_a_row_is_never_dropped_silently(tmp_path, row, cause):
    library = saved(tmp_path, CLEAN + row)
    assert current(library.runs[tmp_path.name], "val_loss") == EVALUATIONS
    assert cause in library.problems[0].message


@pytest.mark.parametrize(
    ("text", "cause"),
    [("step\tval_loss\n1\t1,234\n2\t1,125\n", "decimal mark"), (CLEAN.encode("utf-16"), "UTF-8")],
)
def test_what_cannot_be_known_is_not_guessed(tmp_path, text, cause):
    library = saved(tmp_path, text)
    assert not library.runs
    assert cause in library.problems[0].message


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        pytest.param(",val_loss\n5,1\n6,1\n", [5, 6], id="pandas' index"),
        pytest.param("loss,val_loss\n5,1\n6,1\n", [0, 1], id="no step"),
        pytest.param("epoch,val_loss,step\n0,1,49\n1,1,99\n", [49, 99], id="step before epoch"),
        pytest.param(
            "epoch,iter,loss,val_loss\n1,9,1,\n1,20,1,2\n2,9,1,\n2,20,1,2\n", [1, 2], id="batch index"
        ),
        pytest.param("epoch,val_loss\n0.5,1\n1.0,1\n1.5,1\n", [0, 1, 2], id="parts of an epoch"),
        pytest.param("epoch,val_loss\n4,1\n3,1\n2,1\n1,1\n", [1, 2, 3, 4], id="newest first"),
    ],
)
def test_the_step_column(tmp_path, text, steps):
    [run] = saved(tmp_path, text).runs.values()
    assert run.series["val_loss"].current.steps.tolist() == steps


def test_a_time_column_is_a_clock_only_while_it_rises(tmp_path):
    [run] = saved(tmp_path, "epoch,time,loss\n1,10,1\n2,21,1\n").runs.values()
    assert (run.points, run.series["loss"].times.tolist()) == (2, [10, 21])
    [run] = saved(tmp_path, "epoch,time,loss\n1,10,1\n2,9,1\n").runs.values()
    assert np.isnan(run.series["loss"].times).all()


def test_json_rows_without_a_training_loss_hold_validation(tmp_path, audit):
    rows = [
        row
        for n in (1, 2)
        for row in ({"lr": 1, "loss": 1, "acc": n, "step": 50 * n}, {"mIoU": n, "step": n})
    ]
    saved(tmp_path, "".join(json.dumps(row) + "\n" for row in rows), "scalars.json")
    [run] = audit(tmp_path)["runs"]
    assert (run["metric"], run["evaluations"]) == ("mIoU", 2)


@pytest.mark.parametrize("text", ["\ud83d", "caf\udce9.png"], ids=["a cut emoji", "a Latin-1 file name"])
def test_a_json_row_with_a_lone_surrogate_is_read(tmp_path, text):
    rows = [{"step": step, "val_loss": 3 - step, "sample": text} for step in (1, 2)]
    library = saved(tmp_path, "".join(json.dumps(row) + "\n" for row in rows), "log.jsonl")
    assert current(library.runs[tmp_path.name], "val_loss") == [(1, 2), (2, 1)]
    assert not library.problems


def test_json_rows_of_many_shapes_keep_their_order(tmp_path):
    rows = [
        {"step": 1, "loss": 5, "phase": "train"},
        {"phase": "val", "loss": 4, "step": 1},
        {"step": 2, "loss": None, "phase": "train"},
        {"loss": "2", "extra": [], "step": 3, "phase": "train"},
        {"step": 4, "loss": 1, "phase": "train"},
    ]
    [run] = saved(tmp_path, "".join(json.dumps(row) + "\n" for row in rows), "log.jsonl").runs.values()
    assert current(run, "train/loss") == [(1, 5), (3, 2), (4, 1)]
    assert current(run, "val/loss") == [(1, 4)]


def test_mmcv_names_the_split_in_each_row(tmp_path):
    rows = [{"env_info": "Linux"}]
    for epoch in (1, 2):
        rows += [{"mode": "train", "epoch": epoch, "iter": batch, "loss": 1} for batch in (50, 100)]
        rows.append({"mode": "val", "epoch": epoch, "iter": 7, "bbox_mAP": epoch / 4})
    [run] = saved(tmp_path, "".join(json.dumps(row) + "\n" for row in rows), "1.log.json").runs.values()
    assert current(run, "val/bbox_mAP") == [(1, 0.25), (2, 0.5)]


def test_a_history_saved_from_keras(tmp_path):
    saved(tmp_path, json.dumps({"loss": [2, 1], "val_loss": [3, 2]}), "history.json")
    assert current(only_run(tmp_path), "val_loss") == [(0, 3), (1, 2)]


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("losses.json", {"epoch": [0, 1], "val_loss": [2, 1]}),
        ("out.json", [{"epoch": 0, "val_loss": 2}, {"epoch": 1, "val_loss": 1}]),
        ("frame.json", {"val_loss": {"0": 2, "1": 1}}),
        ("history.json", {"0": {"val_loss": 2}, "1": {"val_loss": 1}}),
        ("run-a-tag-val_loss.json", [[9.5, 0, 2], [10.5, 1, 1]]),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_history_saved_as_one_document(tmp_path, name, document, indent):
    [run] = saved(tmp_path, json.dumps(document, indent=indent), name).runs.values()
    assert current(run, "val_loss") == [(0, 2), (1, 1)]


def test_evaluations_within_one_epoch_take_the_step_that_training_has_reached(tmp_path):
    rows = [{"seed": 0, "config": "x" * 100_000}]
    for step in (50, 100):
        rows += [{"mode": "train", "epoch": 1, "iter": step, "loss": 1}]
        rows += [{"mode": "val", "epoch": 1, "iter": 7, "mIoU": step}]
    [run] = saved(tmp_path, "".join(json.dumps(row) + "\n" for row in rows), "a.log.json").runs.values()
    assert current(run, "val/mIoU") == [(50, 50), (100, 100)]


@pytest.mark.parametrize("zeros", [0, 3, 6, 9])
def test_timestamps_in_finer_units_become_seconds(tmp_path, zeros):
    rows = "".join(f"{step},1,{(1_700_000_000 + 60 * step) * 10**zeros}\n" for step in (0, 1))
    [run] = saved(tmp_path, "step,loss,timestamp\n" + rows).runs.values()
    assert run.series["loss"].times.tolist() == [1_700_000_000, 1_700_000_060]


def test_numbers_under_a_labels_heading_are_points(tmp_path):
    [run] = saved(tmp_path, "epoch,loss,metric\n0,2,0.25\n1,1,0.5\n").runs.values()
    assert (current(run, "metric"), current(run, "loss")) == ([(0, 0.25), (1, 0.5)], [(0, 2), (1, 1)])


def test_a_long_number_cut_short_is_not_judged(tmp_path):
    library = saved(tmp_path, "epoch,val_loss\n0,0.912345678912\n1,0.812345678912\n2,0.812345")
    assert len(current(library.runs[tmp_path.name], "val_loss")) == 2
    assert "half-written" in library.problems[0].message


@pytest.mark.parametrize("row", ["{};val;0,5;ok", "{};val;0.5;ok", "{};train;NA;3", "{};val;5%;"])
def test_labels_words_and_decimal_commas_are_read_in_bulk_as_with_care(tmp_path, monkeypatch, row):
    careful = saved(tmp_path, "step;phase;loss;note\n" + "".join(row.format(n) + "\n" for n in range(20)))
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 20)
    bulk = read(tmp_path)
    assert careful.runs
    assert (points(bulk), bulk.problems) == (points(careful), careful.problems)


@pytest.mark.parametrize("gap", ["", "\n", "\n\n", ",,\n"])
def test_a_fault_after_a_bulk_of_rows_is_reported_with_its_line(tmp_path, monkeypatch, gap):
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    monkeypatch.setattr(reader, "_STRETCH", 1000)
    rows = "step,loss,val_loss\n" + "".join(f"{step},0.5,0.25\n{gap}" for step in range(1000))
    [problem] = saved(tmp_path, rows + "1000,0.5,oops\n").problems
    assert problem.message.startswith(f"line {len(rows.splitlines()) + 1}:")


def test_a_line_past_the_limit_is_refused(tmp_path):
    library = saved(tmp_path, CLEAN + "1" * reader.LONGEST_LINE + "\n")
    assert "line 5: is over 16 MB" in library.problems[0].message


cells = st.floats(-9, 9, width=16).map(repr) | st.sampled_from(["", "", "nan", "NA", "1e-3", " 2 ", "inf"])
rows = st.tuples(st.integers(0, 3), st.integers(0, 9), cells, cells).map(lambda row: ",".join(map(str, row)))
odd_rows = st.sampled_from(["", ",,,", "epoch,step,val_loss,loss", "1,2", "1,2,3,4,5", "best,x,1,1"])
tables = st.lists(rows | rows | odd_rows, max_size=20).map(
    lambda rest: ["epoch,step,loss,val_loss", "0,0,1,1", *rest]
)


@given(tables, st.sampled_from(["\n", "\r\n"]), st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_following_a_table_gives_what_reading_it_whole_gives(lines, line_end, strides):
    data = "".join(line + line_end for line in lines).encode()
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log.csv"), "wb", buffering=0) as file:
        following = Library([Path(folder)])
        while file.tell() < len(data):
            file.write(data[file.tell() :][: strides[file.tell() % len(strides)]])
            following.refresh()
        assert points(following) == points(read(Path(folder)))


@given(tables)
def test_the_bulk_reader_agrees_with_the_careful_one(lines):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        careful = saved(Path(folder), "".join(line + "\n" for line in lines))
        patch.setattr(delimited, "BULK_BYTES", 0)
        bulk = read(Path(folder))
        assert (points(bulk), bulk.problems) == (points(careful), careful.problems)


def test_a_table_edited_in_the_middle_is_read_again(tmp_path):
    text = "step,loss\n" + "".join(f"{step},1\n" for step in range(300))
    (tmp_path / "log.csv").write_text(text)
    library = Library([tmp_path])
    library.refresh()
    time.sleep(0.05)  # past a tick of the file system's clock
    (tmp_path / "log.csv").write_text(text.replace("\n150,1", "\n150,7"))
    library.refresh()
    assert library.runs[tmp_path.name].series["loss"].values.max() == 7


def test_a_long_live_log_keeps_every_point_and_earlier_views_stay_as_they_were(tmp_path):
    with open(tmp_path / "log.csv", "w", buffering=1) as file:
        file.write("step,loss\n")
        library, seen = Library([tmp_path]), []
        for step in range(400):
            file.write(f"{step},{step}\n")
            library.refresh()
            seen += library.runs.values()
    assert all(run.series["loss"].values.tolist() == list(range(at + 1)) for at, run in enumerate(seen))
