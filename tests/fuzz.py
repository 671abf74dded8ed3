"""Coverage-guided fuzzing of every reader, through to the verdict. `make fuzz` runs it for ten minutes."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["esmon"]):
    from esmon.judge import judge
    from esmon.logs.library import Library
    from esmon.report.points import as_csv
    from esmon.settings import Rule

import eventfiles as ev

EVENTS = "events.out.tfevents.1700000000.host"
NAMES = (EVENTS, EVENTS, "log.csv", "log.txt", "log.jsonl", "trainer_state.json", "hparams.yaml")
FRAMED, BETWEEN = 1, b"\xff\xfe"  # that kind is cut into records and given true checksums, to get past them


def seeds():
    events = [
        event
        for step in (1, 2, 3, 2, 3, 4, 5, 6, 7, 8)
        for event in (ev.scalar("loss", step, 1), ev.scalar("val_loss", step, step))
    ]
    events += [
        ev.start(2),
        ev.tensor("val_acc", 9, dtype="DT_FLOAT", float_val=[0.5]),
        ev.image("x", 1, b"png"),
    ]
    yield 0, ev.records(events)
    yield FRAMED, BETWEEN.join(event.SerializeToString() for event in events)
    yield 2, b"title\nepoch,step,time,loss,val_loss\n0,1,5,1.5,\n0,2,6,NA,tensor(0.5)\n1,1,7,50%,nan\n"
    yield 2, b'run;phase;iter;"acc"\r\na;train;1;0,5\r\nb;val;2;1.000\r\nmean;;x;1'
    yield 3, b"# tag\tstep\tvalue\nval_loss\t3/9\t1e-3\n"
    yield 4, b'{"mode":"val","epoch":1,"iter":2,"loss":NaN,"config":{"lr":1},"timestamp":"2024-01-01"}\n' * 2
    yield 5, b'{"max_steps":9,"best_metric":1,"log_history":[{"step":1,"loss":2},{"step":1,"eval_loss":1}]}'
    yield 6, b"epochs: 5\na: &a {b: 1}\nc: *a\n"


def one_input(data):
    if len(data) < 2:
        return
    kind, cut, content = data[0] % len(NAMES), data[1], data[2:]
    if kind == FRAMED:
        content = ev.records(content.split(BETWEEN))
    with tempfile.TemporaryDirectory() as folder:
        if NAMES[kind].endswith(".yaml"):
            Path(folder, "log.csv").write_text("epoch,val_loss\n1,1\n")
        path, following = Path(folder, NAMES[kind]), Library([Path(folder)])
        path.write_bytes(content[: len(content) * cut // 255])
        following.refresh()
        with path.open("ab") as file:
            file.write(content[file.tell() :])
        following.refresh()
        whole = Library([Path(folder)], once=True)
        whole.refresh()
        for run in (*following.runs.values(), *whole.runs.values()):
            judge(run, Rule())
            dict(run.hyperparameters)
        exports = ["".join(as_csv(library.runs.values())) for library in (following, whole)]
        assert NAMES[kind] != EVENTS or exports[0] == exports[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, (kind, content) in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(bytes([kind, 128]) + content)
        atheris.Setup([*sys.argv, corpus, "-timeout=20", "-rss_limit_mb=1500", "-max_len=8000"], one_input)
        atheris.Fuzz()
