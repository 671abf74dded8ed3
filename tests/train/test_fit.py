import math
from functools import partial

import pytest
import torch
from jobs import disk_full_at, logged
from learning import BATCHES, TEST, TRAIN, VALIDATION, curves, measure, model_in, network, run, sgd
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Request, encode
from esmon.errors import EsmonError
from esmon.settings import Rule
from esmon.train.perceptron import accuracy

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")),
]
close = partial(pytest.approx, rel=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_out_of_epochs_it_hands_back_the_best_weights_and_scores_them(tmp_path, device):
    model = network()
    result = run(tmp_path, model, test_loader=DataLoader(TEST, 32), device=device)
    assert next(model.parameters()).device.type == device
    assert (result.best_step, result.best_value) == min(logged(tmp_path, "val/loss"), key=lambda p: p[1])
    assert not result.stopped and result.best_step < result.last_step == 20 * BATCHES
    assert result.best_value == close(measure(model, VALIDATION))
    assert result.best_value == close(measure(model_in(result.checkpoint), VALIDATION))
    assert result.test == {"test/loss": close(measure(model, TEST))}
    mail = Mailbox(tmp_path).read()
    assert (mail.card.metric, mail.card.mode, mail.card.planned_steps) == ("val/loss", "min", 80)
    assert (mail.receipt.state, mail.receipt.restored_step) == ("finished", result.best_step)
    assert mail.receipt.restore_matched


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_trains(tmp_path, device, precision):
    model, seen = network(), set()
    model[0].register_forward_hook(lambda _, __, outputs: seen.add(outputs.dtype))
    assert run(tmp_path, model, device=device, precision=precision, epochs=5, clip_norm=1).best_value < 0.6
    assert seen == {{"bf16": torch.bfloat16, "fp16": torch.float16}[precision]}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_no_step_waits_for_the_gpu(tmp_path):
    watch = torch.cuda.set_sync_debug_mode
    at = {2: partial(watch, "error"), 249: partial(watch, "default")}
    try:
        run(tmp_path, train=[TRAIN[:16]] * 250, epochs=1, device="cuda", at=at)
    finally:
        watch("default")
    assert len(logged(tmp_path, "train/loss")) == 3


def test_a_compiled_model_trains_alike_and_is_saved_under_its_own_names(tmp_path):
    compiled = run(tmp_path / "compiled", compile="eager", epochs=2)
    assert compiled.best_value == close(run(tmp_path / "plain", epochs=2).best_value)
    assert compiled.best_value == close(measure(model_in(compiled.checkpoint), VALIDATION))


def test_it_trains_as_a_bare_loop_does(tmp_path):
    model, losses = network(), []
    optimizer = sgd(model.parameters())
    for _ in range(3):
        for inputs, targets in DataLoader(TRAIN, 16, shuffle=True):
            optimizer.zero_grad()
            cross_entropy(model.train()(inputs), targets).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        losses.append(measure(model, VALIDATION))
    run(tmp_path, val=[VALIDATION[:]], epochs=3, clip_norm=0.5)
    assert [value for _, value in logged(tmp_path, "val/loss")] == losses


def test_accumulated_batches_equal_one_large_batch_however_uneven(tmp_path):
    for name, options in {
        "one": {"train": [TRAIN[:]]},
        "parts": {"train": DataLoader(TRAIN, 30), "accumulate": 4},
    }.items():
        run(tmp_path / name, network()[::3], epochs=3, **options)
    for tag, points in curves(tmp_path / "one").items():
        assert curves(tmp_path / "parts")[tag] == [(step, close(value)) for step, value in points]


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = network()

    def forward(self, left, right):
        return self.layers(torch.cat([left, right], 1))


@pytest.mark.parametrize(
    ("model", "row", "options"),
    [
        (network, lambda x, y: {"label": y, "image": x}, {}),
        (Named, lambda x, y: {"right": x[5:], "labels": y, "left": x[:5]}, {}),
        (Named, lambda x, y: (x[:5], x[5:], y), {}),
        (network, lambda x, y: (y, "id", x), {"forward": lambda model, batch: (model(batch[2]), batch[0])}),
    ],
)
def test_batches_may_have_any_layout(tmp_path, model, row, options):
    train, val = (DataLoader([row(*pair) for pair in data], 16) for data in (TRAIN, VALIDATION))
    result = run(tmp_path / "laid out", model(), train=train, val=val, epochs=2, **options)
    plain = run(tmp_path / "plain", train=DataLoader(TRAIN, 16), val=DataLoader(VALIDATION, 16), epochs=2)
    assert result.best_value == plain.best_value


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (network, partial(torch.optim.LBFGS, lr=0.1, max_iter=3)),
        (network, partial(torch.optim.Adagrad, lr=0.1)),
        (lambda: nn.Sequential(network()[:3], nn.LazyLinear(2)), partial(torch.optim.SGD, lr=0.1)),
    ],
)
def test_unusual_modules_and_optimizers_train(tmp_path, model, make):
    assert run(tmp_path, model(), make=make, epochs=5).best_value < 0.6  # chance is 0.69


def test_a_layer_frozen_in_eval_mode_stays_so(tmp_path):
    model = network()
    model[1].eval()
    run(tmp_path, model, epochs=2)
    assert model[1].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("metrics", "options", "judged"),
    [
        (["recall", "accuracy"], {}, "val/accuracy"),
        (["recall", "zork"], {}, "val/loss"),
        (["accuracy"], {"judged_by": "loss"}, "val/loss"),
        (["zork"], {"judged_by": "zork", "mode": "max"}, "val/zork"),
    ],
)
def test_the_main_score_is_judged_before_the_loss(tmp_path, metrics, options, judged):
    result = run(tmp_path, metrics=dict.fromkeys(metrics, accuracy), **options)
    best = (min if judged == "val/loss" else max)(logged(tmp_path, judged), key=lambda point: point[1])
    assert (result.metric, result.best_step, result.best_value) == (judged, *best)


def test_evaluation_every_few_steps_also_covers_the_end(tmp_path):
    seen = []
    run(tmp_path, evaluate_every=5, epochs=3, on_evaluation=lambda epoch, step, _: seen.append((epoch, step)))
    assert seen == [(2, 5), (3, 10), (3, 12)]


@pytest.mark.parametrize(("interval", "rates"), [(None, [1, 1 / 2]), ("step", [1 / 8, 1 / 128])])
def test_the_logged_rate_is_the_one_that_the_step_used(tmp_path, interval, rates):
    run(
        tmp_path,
        schedule=partial(lr_scheduler.ExponentialLR, gamma=0.5),
        scheduler_interval=interval,
        epochs=2,
    )
    assert [rate / 0.05 for _, rate in logged(tmp_path, "train/lr")] == close(rates)


def test_a_rule_stops_it_when_patience_runs_out(tmp_path):
    result = run(tmp_path, rule=Rule(patience=3))
    assert result.stopped and result.last_step == result.best_step + 3 * BATCHES


@pytest.mark.parametrize(("automatic", "evaluated"), [(True, [4, 8]), (False, [4, 8, 9])])
def test_a_stop_acts_within_the_epoch_and_a_persons_gets_a_last_evaluation(tmp_path, automatic, evaluated):
    model, request = network(), encode(Request(automatic=automatic))
    result = run(tmp_path, model, at={9: lambda: (tmp_path / "STOP").write_bytes(request)})
    assert result.stopped and result.last_step == 9
    assert [step for step, _ in logged(tmp_path, "val/loss")] == evaluated
    assert [step for step, _ in logged(tmp_path, "train/loss")] == [4, 8]  # one batch makes no point
    assert result.best_value == close(measure(model, VALIDATION))
    assert result.best_value == min(value for _, value in logged(tmp_path, "val/loss"))


@pytest.mark.parametrize(
    ("factor", "cuts"), [(0.5, [2**-n for n in range(11)]), (0.1, [1, 0.1, 0.01, 1e-3, 2**-10])]
)
def test_plateaus_cut_the_rate_to_the_floor_and_then_stop(tmp_path, factor, cuts):
    result = run(tmp_path, rule=Rule(patience=1, on_plateau="cut-lr", lr_factor=factor), epochs=500)
    assert result.stopped
    assert list(dict.fromkeys(rate / 0.05 for _, rate in logged(tmp_path, "train/lr"))) == close(cuts)


def test_a_cut_from_outside_trains_as_a_lower_rate_does(tmp_path):
    cut, plain = tmp_path / "cut", partial(torch.optim.SGD, lr=0.05)
    run(cut, make=plain, epochs=4, at={8: lambda: (cut / ".esmon" / "lr_scale").write_text("0.5")})
    run(
        tmp_path / "step", make=plain, epochs=4, schedule=partial(lr_scheduler.StepLR, step_size=2, gamma=0.5)
    )
    assert curves(cut) == curves(tmp_path / "step")


@pytest.mark.parametrize("options", [{}, {"precision": "fp16", "clip_norm": 0.5}])
def test_under_plain_sgd_the_distance_is_logged_beside_its_bound(tmp_path, options):
    result = run(tmp_path, make=partial(torch.optim.SGD, lr=0.1), evaluate_every=1, epochs=3, **options)
    distance, bound = (dict(logged(tmp_path, f"weights/{name}")) for name in ("distance", "distance_bound"))
    assert distance[1] == close(bound[1]) and 0 < distance[12] < bound[12]
    best, start = (
        nn.utils.parameters_to_vector(m.parameters()) for m in (model_in(result.checkpoint), network())
    )
    assert distance[result.best_step] == close(torch.dist(best, start).item())


def test_with_momentum_there_is_no_bound_to_log(tmp_path):
    run(tmp_path, epochs=1)
    assert curves(tmp_path).keys() == {"train/loss", "train/lr", "val/loss", "weights/distance"}


def test_a_diverged_model_is_neither_scored_nor_restored_nor_tested(tmp_path):
    options = {"metrics": {"accuracy": accuracy}, "test_loader": DataLoader(TEST, 32)}
    result = run(tmp_path, make=partial(sgd, lr=1e30), epochs=2, **options)
    assert [math.isnan(value) for _, value in logged(tmp_path, "val/accuracy")] == [True, True]
    assert (result.best_step, result.checkpoint, result.test) == (None, None, {})


def test_the_best_weights_come_back_when_the_disk_has_no_room_for_them(tmp_path, caplog):
    model = network(width=2000)
    with disk_full_at(50_000):
        result = run(tmp_path, model, epochs=5)
    assert result.checkpoint is None and "cannot save best.pt" in caplog.text
    assert result.best_value == close(measure(model, VALIDATION))
    assert not list(tmp_path.glob("*.pt*"))


class Stream:
    def __iter__(self):
        return iter([TRAIN[:16]] * 101)


@pytest.mark.parametrize(("train", "steps"), [([TRAIN[:16]] * 102, [51, 102]), (Stream(), [100])])
def test_no_point_of_training_loss_covers_just_a_few_steps(tmp_path, train, steps):
    run(tmp_path, train=train, epochs=1)
    assert [step for step, _ in logged(tmp_path, "train/loss")] == steps


def test_the_bar_counts_steps(tmp_path, capsys):
    run(tmp_path, epochs=2, progress=True)
    assert "/8 " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be"),
        ({"clip_norm": math.nan}, "clip_norm must be"),
        ({"judged_by": "test/loss"}, "choose from val/loss"),
        ({"metrics": {"zork": accuracy}, "judged_by": "zork"}, "give mode"),
        ({"metrics": {"accuracy": accuracy}, "judged_by": "loss", "rule": Rule("val/accuracy")}, "agree"),
        ({"mode": "max"}, "goes against val/loss"),
        ({"schedule": lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, "max")}, "must be 'min'"),
        ({"precision": "fp8"}, "precision must be"),
        ({"device": "cuda:99"}, "cannot use device cuda:99"),
        ({"resume": True, "overwrite": True}, "exclude each other"),
        ({"train": []}, "no batches"),
        ({"train": [TRAIN.tensors[0]]}, "a batch must be"),
        ({"loss_fn": partial(cross_entropy, reduction="none")}, "one number"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_usable(tmp_path, options, message):
    with pytest.raises(EsmonError, match=message):
        run(tmp_path, **options)
    assert run(tmp_path, epochs=1).best_step == BATCHES


def test_a_loss_with_weights_of_its_own_is_restored_with_the_model(tmp_path):
    class Head(nn.Linear):
        """As in metric learning, the classes' weights are the loss's."""

        def forward(self, outputs, labels):
            return cross_entropy(super().forward(outputs), labels)

    def train(**options):
        model, head = network(), Head(2, 2)
        options |= {"loss_fn": head, "make": lambda weights: sgd([*weights, *head.parameters()])}
        return run(tmp_path, model, **options)

    for result in (train(), train(epochs=25, resume=True)):
        assert result.best_step < result.last_step
        assert result.validation["val/loss"] == pytest.approx(result.best_value)
