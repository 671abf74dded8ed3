import multiprocessing
import random
import signal
import time
from functools import partial

import learning
import numpy as np
import pytest
import torch
from jobs import logged, starts, wait_for
from learning import BATCHES, TRAIN, VALIDATION, Jittered, curves, measure, model_in, network, run
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

from esmon.control.mailbox import Mailbox
from esmon.errors import EsmonError
from esmon.settings import Rule

FORKS = multiprocessing.get_context("forkserver")
SETUPS = {
    "numpy schedule": lambda: {
        "schedule": partial(lr_scheduler.LambdaLR, lr_lambda=lambda n: np.exp(-n / 9))
    },
    "milestones": lambda: {"schedule": partial(lr_scheduler.MultiStepLR, milestones=[1, 4])},
    "one cycle": lambda: {"schedule": partial(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=6 * BATCHES)},
    "plateau": lambda: {"schedule": partial(lr_scheduler.ReduceLROnPlateau, patience=0)},
    "augmented": lambda: {"train": DataLoader(Jittered(), 16, shuffle=True), "make": torch.optim.AdamW},
    "own generator": lambda: {
        "train": DataLoader(TRAIN, 16, True, generator=torch.Generator().manual_seed(1))
    },
    "accumulating": lambda: {"train": DataLoader(TRAIN, 6, True), "accumulate": 3, "evaluate_every": 5},
    "scaled plain SGD": lambda: {"precision": "fp16", "make": partial(torch.optim.SGD, lr=0.1)},
    "patience": lambda: {"rule": Rule(patience=3, min_delta=1)},
    "rate cuts": lambda: {"rule": Rule(patience=1, min_delta=1, on_plateau="cut-lr")},
}


@pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)
def test_a_run_interrupted_in_and_between_epochs_equals_an_unbroken_one(tmp_path, setup):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    expected = run(whole, epochs=6, **setup())
    for steps, number in ((2, signal.SIGTERM), (6, signal.SIGINT), (3, signal.SIGTERM)):
        with pytest.raises((SystemExit, KeyboardInterrupt)):
            run(broken, epochs=6, resume=True, at={steps: partial(signal.raise_signal, number)}, **setup())
        receipt = Mailbox(broken).read().receipt
        assert (receipt.state, receipt.reason) == ("interrupted", number.name)
    result = run(broken, epochs=6, resume=True, **setup())
    assert starts(broken) == [3, 9, 12]  # no step was done twice
    assert curves(broken) == curves(whole)
    assert result == type(result)(**vars(expected) | {"checkpoint": broken / "best.pt"})


def test_a_run_that_a_person_stopped_goes_on_as_if_they_had_not(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    run(whole, epochs=3)
    assert run(broken, epochs=3, at={6: (broken / "STOP").touch}).stopped
    run(broken, epochs=3, resume=True)
    assert logged(broken, "train/loss") == logged(whole, "train/loss")


def test_an_error_in_a_late_first_validation_loses_no_training(tmp_path, monkeypatch):
    monkeypatch.setattr("esmon.train.last.SECONDS_IN_TRAINING", 0)
    with pytest.raises(ZeroDivisionError):
        run(tmp_path / "broken", metrics={"f1": lambda *_: 1 / 0}, judged_by="loss")
    for name in ("broken", "whole"):
        run(tmp_path / name, epochs=2, resume=True)
    assert starts(tmp_path / "broken") == [BATCHES + 1]
    assert curves(tmp_path / "broken") == curves(tmp_path / "whole")


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_signal_that_also_reaches_the_loaders_workers_loses_nothing(tmp_path, method):
    def status(name, *arguments):
        child = FORKS.Process(target=learning.run_with_workers, args=(tmp_path / name, *arguments))
        child.start()
        child.join(120)
        child.kill()
        return child.exitcode

    assert status("broken", method, signal.SIGTERM, 9) == 143  # the workers must see the validation out
    assert status("broken", "fork", signal.SIGINT, 3) == 130
    assert [status("broken", "fork"), status("whole", "fork")] == [0, 0]
    assert starts(tmp_path / "broken") == [9, 12]
    assert curves(tmp_path / "broken") == curves(tmp_path / "whole")


def test_kill_9_at_50_random_moments_leaves_a_loadable_best_and_a_working_resume(tmp_path):
    broken, dice, furthest = tmp_path / "broken", random.Random(0), 0
    for kill in range(50):
        evaluations, evaluated = FORKS.Pipe(duplex=False)
        child = FORKS.Process(target=learning.run_until_killed, args=(broken, evaluated))
        child.start()
        evaluated.close()
        try:
            for _ in range(dice.randrange(3)):  # with none, the kill lands while the job is resuming
                evaluations.recv()
            if kill == 0:
                wait_for((broken / "best.pt").exists)
            time.sleep(dice.uniform(0, 0.025))
        finally:
            child.kill()
            child.join()
        assert child.exitcode == -signal.SIGKILL
        best = torch.load(broken / "best.pt", weights_only=True)
        assert best["value"] == pytest.approx(measure(model_in(broken / "best.pt"), VALIDATION), rel=1e-5)
        assert best["step"] >= furthest
        furthest = best["step"]
    assert best["value"] <= min(value for _, value in logged(broken, "val/loss"))
    assert len(set(starts(broken))) > 5  # it got on, and did not just start again

    epochs = max(furthest, *(step for step, _ in logged(broken, "train/loss"))) // BATCHES + 2
    result, expected = (
        learning.creep(tmp_path / name, epochs=epochs, resume=True) for name in ("broken", "whole")
    )
    assert curves(broken) == curves(tmp_path / "whole")
    assert (result.best_step, result.best_value) == (expected.best_step, expected.best_value)
    assert not list(broken.glob(".*.pt.*"))


def test_a_used_folder_is_overwritten_only_when_asked(tmp_path):
    run(tmp_path, epochs=3)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(EsmonError, match="already holds a run"):
        run(tmp_path)
    with pytest.raises(EsmonError, match=r"cannot resume from .*last\.pt"):
        run(tmp_path, network(width=8), resume=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    assert run(tmp_path, epochs=1, overwrite=True).best_step == BATCHES
    assert starts(tmp_path) == [0]


@pytest.mark.parametrize("name", ["best.pt", "last.pt"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_checkpoint_is_named(tmp_path, name, kept):
    run(tmp_path, epochs=1)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(EsmonError, match=f"cannot resume from .*{name}"):
        run(tmp_path, resume=True)


@pytest.mark.parametrize("name", ["best.pt", "last.pt"])
def test_a_checkpoint_that_the_disk_fails_to_show_is_not_taken_for_absent(tmp_path, name):
    run(tmp_path, epochs=1)
    (tmp_path / name).unlink()
    (tmp_path / name).symlink_to(name)  # its `stat` fails, as a stale handle's does on NFS
    with pytest.raises(EsmonError, match=f"cannot resume from .*{name}: OSError"):
        run(tmp_path, resume=True)
    assert starts(tmp_path) == []
