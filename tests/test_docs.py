"""The manual's examples, run in a scratch folder.

The shell protocol's runs in control/test_shell.py. Those that begin with make, sbatch or torchrun do not run.
"""

import os
import re
import shlex
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from jobs import asking, mail_of, wait_for
from stage import staged
from torch.utils.data import DataLoader, TensorDataset
from tui.test_terminal import terminal

from esmon.cli import commands, config
from esmon.control.mailbox import Mailbox

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OVERFITTING_JOB = """
import itertools, os, time, esmon

with esmon.Job(folder := os.environ["LOGDIR"]) as job, open(f"{folder}/log.csv", "w", buffering=1) as log:
    print("step,train_loss,val_loss", file=log)
    for step in itertools.takewhile(lambda step: not job.should_stop(step), itertools.count()):
        print(step, 1 / (1 + step), 1 + abs(step - 5) / 20, sep=",", file=log)
        time.sleep(0.005)
    job.restored(5, 1.0)
"""


def blocks(language, pages=PAGES):
    fenced = [
        found
        for page in pages
        for found in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    ]
    return [text for label, text in fenced if re.fullmatch(language, label)]


def command_lines():
    """Each line that begins with esmon, up to any comment, pipe or redirection."""
    pattern = r"^(?:nohup )?esmon (?:'[^']*'|\\\n|[^'\n#>|&])*"
    return sorted({line.strip() for block in blocks("sh|") for line in re.findall(pattern, block, re.M)})


def words_of(line):
    return shlex.split(line.replace("\\\n", " ").removeprefix("nohup "))[1:]


def command_of(line):
    return first if (first := words_of(line)[0]) in commands.NAMES else "watch"


TRIED = set()


def each_line_of(*names):
    TRIED.update(names)
    return pytest.mark.parametrize("line", [line for line in command_lines() if command_of(line) in names])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shell(tmp_path):
    """Starts a line in bash, where train.py is a job, and what the hooks call are stand-ins."""
    Path("train.py").write_text(OVERFITTING_JOB)
    (stand_ins := tmp_path / "bin").mkdir()
    for name in ("scancel", "jq", "curl"):
        (stand_ins / name).write_text("#!/bin/sh\ntouch called\n")
        (stand_ins / name).chmod(0o755)
    path = os.pathsep.join([str(stand_ins), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "WEBHOOK_URL": ""}
    with staged(tmp_path) as stage:
        yield lambda line, logdir="": stage.start(
            ["bash", "-c", f"exec {line}"], env=environment | {"LOGDIR": str(logdir)}
        )


def start_job(shell, folder):
    job = shell("python train.py", folder)
    wait_for((folder / "log.csv").exists)
    return job


@each_line_of("audit", "calibrate", "export")
def test_a_report_on_the_sample_logs(esmon, line):
    words = words_of(line)
    shutil.copytree(ROOT / "sample_logs", words[1])
    status, out, _ = esmon(*words)
    assert status == ("--fail-on" in words) and out


@each_line_of("watch")
def test_a_watch_sees_a_job_and_stops_it_only_if_armed(shell, line):
    given = commands.parse(words_of(line))[1]
    job, watch = start_job(shell, folder := given.paths[0] / "a"), shell(line)
    watch.await_line("judging")
    if given.auto_stop:
        assert (job.wait(120), mail_of(folder).receipt.state) == (0, "stopped")
    spares_the_job = "ESMON_SENTINEL" in line  # that hook cancels only a job that ignores its stop
    if (given.on_stop or given.on_finding) and not spares_the_job:
        wait_for(Path("called").exists)
    watch.terminate()
    assert watch.wait(120) == 0 and "problem" not in watch.said()
    assert given.auto_stop or (job.poll(), mail_of(folder).request) == (None, None)


@each_line_of("stop")
def test_a_stop_by_hand(esmon, shell, line):
    words = words_of(line)
    job = start_job(shell, folder := Path(words[1]))
    assert (esmon(*words)[0], job.wait(120), mail_of(folder).receipt.state) == (0, 0, "stopped")


@each_line_of("run")
def test_a_job_that_esmon_starts_is_stopped(shell, line):
    folder = Path(words_of(line)[1])
    assert (shell(line, folder).wait(120), mail_of(folder).receipt.state) == (0, "stopped")


@each_line_of("replay")
def test_a_replay(tmp_path, line):
    words = words_of(line)
    shutil.copytree(ROOT / "sample_logs/csv/overfit", Path(words[1], "a"))
    with terminal(tmp_path, *words) as screen:
        screen.until(lambda: "1 run" in screen.text)
        screen.press("q", then="")
        screen.until(lambda: screen.process.poll() == 0)


@each_line_of("train")
def test_a_training_job_stops_when_asked(esmon, line):
    words = words_of(line)
    folder = Path(words[1])
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: wait_for((folder / "best.pt").exists) and asking(folder)())
        status, out, _ = esmon(*words)
    assert status == 0 and "restored step" in out


@each_line_of("tune")
def test_a_search(esmon, line):
    np.savez("data.npz", x=np.arange(20.0).reshape(-1, 1), y=np.arange(20) // 10)
    status, out, _ = esmon(*words_of(line))
    assert status == 0 and "train it again with:" in out


def test_no_command_of_the_manual_goes_untried():
    assert set(map(command_of, command_lines())) <= TRIED


@pytest.mark.parametrize("text", blocks("toml"))
def test_a_settings_file_loads(text):
    Path("esmon.toml").write_text(text)
    assert config.load({}, [])[0].patience == tomllib.loads(text)["patience"]


def test_the_plain_loop():
    [code] = [block for block in blocks("python", [ROOT / "docs/stopping.md"]) if "esmon.Job(" in block]
    exec(code, {"steps": 3, "best_step": 1, "best_loss": 0.5})
    assert Mailbox(Path("runs/a")).read().receipt.restored_step == 1


def test_the_harness_examples_in_order():
    import sklearn.metrics
    import torchmetrics

    model = torch.nn.Linear(2, 2)
    loader = DataLoader(TensorDataset(torch.eye(2), torch.arange(2)), batch_size=2)
    names = {"model": model, "optimizer": torch.optim.SGD(model.parameters(), 0.1), "torch": torch}
    names |= {"train_loader": loader, "val_loader": loader, "sklearn": sklearn, "torchmetrics": torchmetrics}
    for code in blocks("python", [ROOT / "docs/harness.md"]):
        exec(code, names)
    assert names["result"].best_step == 500
    result = names["fit"](
        *(names[name] for name in ("model", "optimizer", "train_loader", "val_loader")),
        loss_fn=torch.nn.functional.cross_entropy,
        logdir="runs/b",
        epochs=1,
        metrics=names["metrics"],
    )
    assert (result.metric, result.best_value) == ("val/f1", 1)


def callback_snippets(framework):
    """The page's lines that add the callback, and those that load its best. `...` becomes `**rest`."""
    adding, loading = blocks("python", [ROOT / "docs/callbacks.md"])
    [add] = [part for part in re.split(r"(?m)^(?=from )", adding) if f".{framework} " in part]
    into_torch, into_keras = re.split(r"(?m)^(?=from )", loading)
    return add.replace("...", "**rest"), into_keras if framework == "keras" else into_torch


@pytest.mark.filterwarnings("ignore")
def test_the_callback_for_lightning():
    from lightning.pytorch import Trainer
    from lightning.pytorch.loggers import CSVLogger
    from walkers import BATCHES, GOAL, Walker

    add, load = callback_snippets("lightning")
    brief = partial(Trainer, max_epochs=4, accelerator="cpu", logger=CSVLogger(".", "runs", "a"))
    exec(add, names := {"L": SimpleNamespace(Trainer=brief)})
    names["trainer"].fit(trained := Walker(), *(DataLoader(torch.zeros(n, 1)) for n in (BATCHES, 1)))
    exec(load, {"torch": torch, "model": (loaded := Walker())})
    assert trained.w == loaded.w == GOAL


@pytest.mark.filterwarnings("ignore")
def test_the_callback_for_hugging_face():
    from transformers import Trainer
    from walkers import GOAL, Strider, trainer_for

    add, load = callback_snippets("transformers")
    plain = trainer_for("runs/a", trained := Strider(), num_train_epochs=4)
    rest = {"train_dataset": plain.train_dataset, "eval_dataset": plain.eval_dataset}
    exec(add, names := {"Trainer": Trainer, "model": trained, "args": plain.args, "rest": rest})
    names["trainer"].train()
    exec(load, {"torch": torch, "model": (loaded := Strider())})
    assert trained.w == loaded.w == GOAL


@pytest.mark.filterwarnings("ignore")
def test_the_callback_for_keras(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    add, load = callback_snippets("keras")
    trained, loaded = (
        keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, None, False, "zeros")]) for _ in range(2)
    )
    trained.compile(keras.optimizers.SGD(1.0), "mae")  # the weight grows by 1 an epoch, and 3 is the best
    one = np.ones((1, 1))
    rest = {"x": one, "y": 1000 * one, "validation_data": (one, 3 * one), "epochs": 5}
    exec(add, {"model": trained, "rest": rest})
    exec(load, {"model": loaded})
    assert trained.get_weights()[0].item() == loaded.get_weights()[0].item() == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
