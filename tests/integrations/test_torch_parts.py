import pytest
import torch

from esmon.keeper.pytorch import RateCuts, TorchWeights


def test_frozen_weights_can_be_left_out_of_the_best():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2).requires_grad_(False), torch.nn.BatchNorm1d(2))
    weights = TorchWeights(model, skip_frozen=True)
    snapshot = weights.copy()
    assert {name.split(".")[0] for name in snapshot} == {"1"}
    model(torch.randn(4, 2))
    weights.restore(snapshot)
    assert model[1].running_mean.tolist() == [0, 0]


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
