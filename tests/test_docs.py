"""The manual's examples. Those of the shell protocol run in control/test_shell.py."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from esmon.cli import commands, config
from esmon.control.mailbox import Mailbox

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for page in pages for block in re.findall(pattern, page.read_text(), re.M | re.S)]


def command_lines():
    for block in blocks("sh"):
        for command in re.findall(r"^(?:nohup )?esmon ((?:'[^']*'|\\\n|[^'\n#>|&])*)", block, re.M):
            yield shlex.split(command.replace("\\\n", " "))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_a_command_is_accepted_and_one_that_ends_by_itself_succeeds(esmon, words):
    commands.parse(words)
    if words[0] in ("audit", "calibrate", "export"):
        shutil.copytree(ROOT / "sample_logs", words[1])
        assert esmon(*words)[0] == ("--fail-on" in words)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
