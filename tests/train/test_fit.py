import math

import numpy as np
import pytest
import torch
from jobs import disk_full_at, logged, starts
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Request, encode
from esmon.errors import EsmonError
from esmon.settings import Rule
from esmon.train import fit
from esmon.train.digits import accuracy

BATCHES = 4  # an epoch
torch.set_num_threads(1)  # on a busy machine, threads spend their time waiting for each other


def examples(count, seed):
    """One telling feature among many, so that a small network learns and then overfits."""
    inputs = torch.randn(count, 21, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs[:, :20], (inputs[:, 0] + 0.7 * inputs[:, 20] > 0).long())


TRAIN, VALIDATION, TEST = examples(64, 0), examples(101, 1), examples(50, 2)


def network(width=32):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, width), nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, 2))


def run(logdir, model=None, *, lr=0.05, schedule=None, train=None, val=None, epochs=20, **options):
    model = model or network()
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    return fit(
        model,
        optimizer,
        DataLoader(TRAIN, 16, shuffle=True) if train is None else train,
        DataLoader(VALIDATION, 50) if val is None else val,
        loss_fn=cross_entropy,
        logdir=logdir,
        epochs=epochs,
        scheduler=schedule and schedule(optimizer),
        **{"device": "cpu", **options},
    )


def measured(model, data, measure=cross_entropy):
    inputs, targets = data.tensors
    return pytest.approx(measure(model.cpu().eval()(inputs), targets).item(), rel=1e-4)


class Interrupting:
    """The training loader, with `act` done just before the batch of `step` is handed over."""

    def __init__(self, step, act):
        self.left, self.act = step, act

    def __iter__(self):
        for batch in DataLoader(TRAIN, 16, shuffle=True):
            self.left -= 1
            if self.left == 0:
                self.act()
            yield batch


@pytest.fixture(autouse=True)
def every_call_looks(monkeypatch):
    monkeypatch.setattr("esmon.control.job.LOOK_SECONDS", 0)


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param(None, marks=needs_gpu)])
def test_out_of_epochs_it_hands_back_the_best_weights_and_scores_them(tmp_path, device):
    model = network()
    result = run(tmp_path, model, test_loader=DataLoader(TEST, 32), device=device)
    assert next(model.parameters()).device.type == (device or "cuda")
    assert (result.best_step, result.best_value) == min(logged(tmp_path, "val/loss"), key=lambda p: p[1])
    assert not result.stopped and result.best_step < result.last_step == 20 * BATCHES
    assert result.best_value == measured(model, VALIDATION)
    assert result.test == {"test/loss": measured(model, TEST)}
    saved = network()
    saved.load_state_dict(torch.load(result.checkpoint, weights_only=True)["model"])
    assert result.best_value == measured(saved, VALIDATION)
    mail = Mailbox(tmp_path).read()
    assert (mail.card.metric, mail.card.mode, mail.card.planned_steps) == ("val/loss", "min", 80)
    assert (mail.receipt.state, mail.receipt.restored_step) == ("finished", result.best_step)


def test_a_score_can_be_judged(tmp_path):
    model = network()
    result = run(tmp_path, model, metrics={"accuracy": accuracy}, judged_by="accuracy")
    assert (result.best_step, result.best_value) == max(logged(tmp_path, "val/accuracy"), key=lambda p: p[1])
    assert result.best_value == measured(model, VALIDATION, accuracy)


def test_a_rule_stops_it_when_patience_runs_out(tmp_path):
    result = run(tmp_path, rule=Rule(patience=3))
    assert result.stopped and result.last_step == result.best_step + 3 * BATCHES


@pytest.mark.parametrize(("automatic", "evaluated"), [(True, [4, 8]), (False, [4, 8, 10])])
def test_a_stop_acts_within_the_epoch_and_a_persons_gets_a_last_evaluation(tmp_path, automatic, evaluated):
    model, request = network(), encode(Request(automatic=automatic))
    result = run(tmp_path, model, train=Interrupting(11, lambda: (tmp_path / "STOP").write_bytes(request)))
    assert result.stopped and result.last_step == 10
    assert [step for step, _ in logged(tmp_path, "val/loss")] == evaluated
    assert result.best_value == measured(model, VALIDATION)
    assert result.best_value == min(value for _, value in logged(tmp_path, "val/loss"))


def test_with_no_finite_evaluation_nothing_is_restored_or_tested(tmp_path):
    result = run(tmp_path, lr=1e30, epochs=2, test_loader=DataLoader(TEST, 32))
    assert all(not math.isfinite(value) for _, value in logged(tmp_path, "val/loss"))
    assert (result.best_step, result.checkpoint, result.test) == (None, None, {})


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda epoch: np.exp(-epoch / 9)),
        lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [3, 15]),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=20 * BATCHES),
        lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, patience=1),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, schedule):
    def interrupt():
        raise KeyboardInterrupt

    whole, broken, model = tmp_path / "whole", tmp_path / "broken", network()
    expected = run(whole, schedule=schedule)
    with pytest.raises(KeyboardInterrupt):
        run(broken, schedule=schedule, train=Interrupting(51, interrupt))
    assert Mailbox(broken).read().receipt.state == "interrupted"
    result = run(broken, model, schedule=schedule, resume=True)
    assert starts(broken) == [49]
    for tag in ("train/loss", "train/lr", "val/loss"):
        assert logged(broken, tag) == logged(whole, tag)
    assert len({rate for _, rate in logged(whole, "train/lr")}) > 1
    assert result.best_step == expected.best_step
    assert expected.best_value == measured(model, VALIDATION)


def test_a_used_folder_is_overwritten_only_when_asked(tmp_path):
    run(tmp_path, epochs=3)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(EsmonError, match="already holds a run"):
        run(tmp_path)
    with pytest.raises(EsmonError, match=r"cannot resume from .*last\.pt"):
        run(tmp_path, network(width=8), resume=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    assert run(tmp_path, lr=0, epochs=1, overwrite=True).best_step == BATCHES
    assert starts(tmp_path) == [0]


@pytest.mark.parametrize("name", ["best.pt", "last.pt"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_checkpoint_is_named(tmp_path, name, kept):
    run(tmp_path, epochs=1)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(EsmonError, match=f"cannot resume from .*{name}"):
        run(tmp_path, resume=True)


def test_the_best_weights_come_back_when_the_disk_has_no_room_for_them(tmp_path, caplog):
    model = network(width=2000)
    with disk_full_at(50_000):
        result = run(tmp_path, model, epochs=5)
    assert result.checkpoint is None and "cannot save best.pt" in caplog.text
    assert result.best_value == measured(model, VALIDATION)
    assert not list(tmp_path.glob("*.pt*"))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_trains(tmp_path, precision):
    assert run(tmp_path, precision=precision, epochs=5).best_value < 0.6  # chance is 0.69


def test_long_epochs_log_training_loss_in_equal_stretches(tmp_path):
    run(tmp_path, train=[TRAIN[:16]] * 102, epochs=1)
    assert [step for step, _ in logged(tmp_path, "train/loss")] == [51, 102]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be"),
        ({"judged_by": "test/loss"}, "choose from val/loss"),
        ({"metrics": {"zork": accuracy}, "judged_by": "zork"}, "give mode"),
        ({"metrics": {"accuracy": accuracy}, "judged_by": "loss", "rule": Rule("val/accuracy")}, "agree"),
        ({"schedule": lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, "max")}, "must be 'min'"),
        ({"precision": "fp8"}, "precision must be"),
        ({"resume": True, "overwrite": True}, "exclude each other"),
        ({"train": []}, "no batches"),
        ({"train": [TRAIN.tensors[0]]}, "a batch must be"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_usable(tmp_path, options, message):
    with pytest.raises(EsmonError, match=message):
        run(tmp_path, **options)
    assert run(tmp_path, epochs=1).best_step == BATCHES
