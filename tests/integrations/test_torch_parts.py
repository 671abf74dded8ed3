from collections import OrderedDict

import pytest
import torch
from torch.nn.utils import parametrizations, prune

from esmon.keeper.best import Best, Misfit
from esmon.keeper.pytorch import RateCuts, TorchWeights


def test_frozen_weights_can_be_left_out_of_the_best():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2).requires_grad_(False), torch.nn.BatchNorm1d(2))
    weights = TorchWeights(model, skip_frozen=True)
    snapshot = weights.copy()
    assert {name.split(".")[0] for name in snapshot} == {"1"}
    model(torch.randn(4, 2))
    weights.restore(snapshot)
    assert model[1].running_mean.tolist() == [0, 0]


def test_a_frozen_weight_that_thaws_is_kept_from_then_on():
    model = torch.nn.Linear(1, 1)
    model.bias.requires_grad_(False)
    weights, resumed = TorchWeights(model, skip_frozen=True), TorchWeights(model, skip_frozen=True)
    before = weights.copy()
    model.bias.requires_grad_(True)
    assert set(after := weights.copy()) == {"weight", "bias"}
    with pytest.raises(Misfit, match="bias"):
        weights.restore(before)
    model.bias.requires_grad_(False)
    assert resumed.checked(after) is after


def pruned(model):
    prune.l1_unstructured(model[0], "weight", 0.5)


def unpruned(model):
    prune.remove(model[0], "weight")


def compiled(model):
    model[0] = torch.nn.Sequential(OrderedDict(_orig_mod=model[0]))  # torch.compile's names, without its wait


def normed(model):
    parametrizations.spectral_norm(model[0])


def grown(model):
    model[0].weight, model[0].bias = torch.nn.Linear(3, 5).parameters()


def unchanged(model):
    pass


@pytest.mark.parametrize(
    ("before_training", "before_the_best", "after_the_best"),
    [
        *((unchanged, unchanged, change) for change in (pruned, compiled, normed, grown)),
        *((unchanged, change, unchanged) for change in (pruned, compiled, normed)),
        (unchanged, pruned, unpruned),
        (pruned, unchanged, unpruned),
        (pruned, pruned, pruned),
    ],
)
def test_the_best_comes_back_though_training_renames_weights(
    before_training, before_the_best, after_the_best
):
    model, inputs = torch.nn.Sequential(torch.nn.Linear(3, 2)), torch.randn(4, 3)
    before_training(model)
    weights = TorchWeights(model)
    before_the_best(model)
    outputs, snapshot = model.eval()(inputs), weights.copy()
    after_the_best(model)
    for part in model.parameters():
        part.data += 1
    weights.restore(snapshot)
    assert torch.equal(model(inputs), outputs)


def test_a_lazy_layer_that_never_ran_is_passed_over(tmp_path):
    model = torch.nn.ModuleList([torch.nn.Linear(1, 1), torch.nn.LazyLinear(1)])
    weights, bias = TorchWeights(model), model[0].bias.item()
    with (tmp_path / "best.pt").open("wb") as file:
        weights.write(file, weights.copy(), Best("loss", "min", 0, 0.0))
    model[0].bias.data += 1
    weights.restore(weights.read(tmp_path / "best.pt")[0])
    assert model[0].bias.item() == bias


def test_a_step_that_raises_does_not_compound_a_cut():
    weight = torch.nn.Parameter(torch.zeros(()))
    optimizer, weight.grad = torch.optim.SGD([weight], 1.0), torch.tensor(-1.0)
    (cuts := RateCuts([optimizer]))(0.5)
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    optimizer.step()
    assert (weight.item(), optimizer.state_dict()["param_groups"][0]["lr"]) == (0.5, 1)
    cuts.remove()
    optimizer.step()
    assert weight.item() == 1.5
