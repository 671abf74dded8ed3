import math
import shlex
import signal
import sys
from types import ModuleType

import numpy as np
import pytest
from jobs import logged
from learning import TEST, TRAIN, VALIDATION, network
from torch.nn.functional import cross_entropy

from esmon.control.mailbox import Mailbox
from esmon.errors import EsmonError
from esmon.train import Task
from esmon.train.harness import described
from esmon.train.recipe import Recipe
from esmon.train.trials import Trial
from esmon.train.tuning import search

OPTIONS = ("--task", "spied:task", "--epochs", 4, "--patience", 1)


def searched(training_loss=lambda r: 1, cost=lambda r: 1, pace=lambda r: 1, mode="min"):
    def run(name, recipe):
        return Trial(
            name,
            recipe,
            "val/x",
            mode,
            training_loss(recipe),
            np.array([cost(recipe)], float),
            pace(recipe),
            {},
        )

    return search(Recipe(lr=0, batch_size=64, epochs=100), 200, run)


@pytest.mark.parametrize(
    ("ideal", "diverges_from", "tried"),
    [(1, 100, [0.01, 0.1, 1, 10]), (1e-3, 100, [1e-4, 1e-3, 0.01, 0.1]), (1, 1e-3, [1e-5, 1e-4, 1e-3, 0.01])],
)
def test_the_rate_walks_by_tens_to_the_lowest_training_loss(ideal, diverges_from, tried):
    stage = searched(lambda r: math.inf if r.lr >= diverges_from else abs(math.log(r.lr / ideal)))[0]
    assert [(trial.recipe.lr, trial.recipe.weight_decay) for trial in stage.trials] == [
        (lr, 0) for lr in tried
    ]
    assert stage.winner.recipe.lr == min(ideal, diverges_from / 10)


@pytest.mark.parametrize(("ideal", "found"), [(2e-4, 1.78e-4), (0.006, 0.00562), (1, 1), (1e-30, 0)])
def test_weight_decay_is_found_by_decades_and_then_finely(ideal, found):
    stage = searched(cost=lambda r: abs(math.log((r.weight_decay or 1e-30) / ideal)))[1]
    assert stage.winner.recipe.weight_decay == found


@pytest.mark.parametrize(
    ("mode", "usual", "largest", "size"),
    [("min", 1, 1.01, 128), ("min", 1, 1.1, 64), ("max", -0.98, -0.97, 64), ("max", -98, -97.99, 128)],
)
def test_a_faster_batch_size_wins_only_if_it_is_nearly_as_good(mode, usual, largest, size):
    stage = searched(
        cost=lambda r: largest if r.batch_size > 64 else usual, pace=lambda r: 1 / r.batch_size, mode=mode
    )[2]
    assert [(t.recipe.batch_size, t.recipe.lr) for t in stage.trials] == [
        (b, b / 6400) for b in (16, 32, 64, 128)
    ]
    assert stage.winner.recipe.batch_size == size


def test_a_task_that_always_diverges_is_named():
    with pytest.raises(EsmonError, match="diverges at every rate"):
        searched(lambda r: math.inf)


@pytest.fixture
def spied(monkeypatch):
    """A task that counts its losses and the looks at its test set, and can be interrupted."""
    spy = ModuleType("spied")
    spy.losses, spy.looks, spy.interrupt_at = 0, 0, None

    class Guarded(list):
        def __getitem__(self, row):
            spy.looks += 1
            return super().__getitem__(row)

    def loss_fn(outputs, targets):
        spy.losses += 1
        if spy.losses == spy.interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return cross_entropy(outputs, targets)

    spy.task = lambda: Task(
        network, TRAIN, VALIDATION, Guarded(TEST), loss_fn, batch_size=16, scoring_batch_size=200
    )
    monkeypatch.setitem(sys.modules, "spied", spy)
    return spy


def test_a_search_resumes_tests_once_and_ends_with_a_command_that_gives_its_model(
    tmp_path, esmon, audit, spied
):
    folder, spied.interrupt_at = tmp_path / "search", 102
    assert esmon("tune", folder, *OPTIONS)[0] == 130
    ended = [run for run in folder.glob("*/") if Mailbox(run).read().receipt.state != "interrupted"]
    assert len(ended) > 2 and spied.looks == 0

    status, out, _ = esmon("tune", folder, *OPTIONS)
    assert (status, spied.looks, out.count("\n* ")) == (0, len(TEST), 3)
    assert [len(list(run.glob("*tfevents*"))) for run in ended] == [1] * len(ended)
    report = audit(folder)
    assert (len(report["runs"]), report["problems"]) == (len(list(folder.glob("*/"))), [])

    losses = spied.losses
    assert esmon("tune", folder, *OPTIONS, "--resume")[:2] == (0, out) and spied.losses == losses
    assert "other options" in esmon("tune", folder, *OPTIONS, "--seed", 1)[2]

    assert esmon(*shlex.split(out.splitlines()[-1])[1:])[0] == 0
    assert logged(folder / "again", "val/loss") == logged(folder / "final", "val/loss")


def test_a_plan_of_the_first_release_resumes(tmp_path, esmon, spied):
    options = "--task spied:task --metric loss --patience 1 --test-is-validation False --epochs 2"
    (tmp_path / "tune.plan").write_bytes(described({"format": 1, "options": options, "ranks": "1"}))
    status, out, _ = esmon("tune", tmp_path, *options.replace(" False", "=false").split())
    assert status == 0 and out.endswith("--metric loss --patience 1\n")


def test_a_trial_made_by_another_recipe_is_not_taken_for_this_one(tmp_path, esmon, spied):
    esmon("tune", tmp_path, *OPTIONS)
    esmon("train", tmp_path / "1-lr0.01", *OPTIONS, "--lr", 0.123, "--overwrite")
    assert "1-lr0.01 follows from trials that have since changed" in esmon("tune", tmp_path, *OPTIONS)[2]


def test_a_folder_with_other_runs_is_refused(tmp_path, esmon, spied):
    esmon("train", tmp_path / "final", *OPTIONS)
    assert "already holds runs" in esmon("tune", tmp_path, *OPTIONS)[2]


@pytest.mark.parametrize("options", ["--metric zork", "--dropout 0.5", "--seed -1"])
def test_a_bad_option_does_not_claim_the_folder(tmp_path, esmon, spied, options):
    assert esmon("tune", tmp_path, *OPTIONS, *options.split())[0] == 2
    assert not list(tmp_path.iterdir())
