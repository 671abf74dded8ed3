"""Early stopping is a penalty: on linear regression it finds nearly the weights that ridge regression does.

    python examples/ridge.py

Gradient descent from zero at rate r has, after t steps, shrunk the least-squares solution along a direction
of curvature c by 1 - (1 - r c)^t. Ridge shrinks it by c / (c + penalty). Where r c t is small, the two agree
if the penalty is 1 / (r t).
"""

import tempfile

import torch
from torch.nn.functional import mse_loss

from esmon.settings import Rule
from esmon.train import fit

FEATURES, ROWS, NOISE, RATE = 50, 60, 1.0, 0.02


def main():
    torch.manual_seed(0)
    truth = torch.randn(FEATURES, 1) / FEATURES**0.5
    (x, y), validation = (rows(truth, count) for count in (ROWS, 1000))

    model = torch.nn.Linear(FEATURES, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    with tempfile.TemporaryDirectory() as logdir:
        result = fit(
            model,
            torch.optim.SGD(model.parameters(), RATE),
            [(x, y)],
            [validation],
            loss_fn=lambda outputs, targets: mse_loss(outputs, targets) / 2,
            logdir=logdir,
            epochs=10_000,
            rule=Rule(patience=10),
            device="cpu",
        )
    stopped, penalty = model.weight.detach().T, 1 / (RATE * result.best_step)

    def ridge(penalty):
        return torch.linalg.solve(x.T @ x / ROWS + penalty * torch.eye(FEATURES), x.T @ y / ROWS)

    def of_equal_length(penalties):
        return min(penalties.tolist(), key=lambda penalty: abs(ridge(penalty).norm() - stopped.norm()))

    matched = of_equal_length(torch.logspace(-3, 2, 500))
    print(f"{'weights':34}{'length':>8}{'val MSE':>9}{'from stopped':>14}{'cosine':>8}")
    for name, weights in {
        f"stopped at step {result.best_step}": stopped,
        f"ridge, penalty 1/(r t) = {penalty:.2f}": ridge(penalty),
        f"ridge of equal length, {matched:.2f}": ridge(matched),
        "least squares": ridge(0),
    }.items():
        error = mse_loss(validation[0] @ weights, validation[1])
        apart = (weights - stopped).norm() / stopped.norm()
        cosine = torch.cosine_similarity(weights, stopped, dim=0).item()
        print(f"{name:34}{weights.norm():8.2f}{error:9.2f}{apart:14.0%}{cosine:8.3f}")


def rows(truth, count):
    x = torch.randn(count, FEATURES)
    return x, x @ truth + NOISE * torch.randn(count, 1)


if __name__ == "__main__":
    main()
