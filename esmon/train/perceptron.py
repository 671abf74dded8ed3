"""The model of the built-in tasks."""

from torch import Tensor, nn

WIDTH = 128


def perceptron(inputs: int, outputs: int, width: int, dropout: float = 0) -> nn.Sequential:
    """Two hidden layers. The weights have the same names with dropout as without."""

    def activation() -> nn.Module:
        return nn.Sequential(nn.ReLU(), nn.Dropout(dropout)) if dropout else nn.ReLU()

    return nn.Sequential(
        nn.Linear(inputs, width),
        activation(),
        nn.Linear(width, width),
        activation(),
        nn.Linear(width, outputs),
    )


def accuracy(outputs: Tensor, labels: Tensor) -> float:
    return int((outputs.argmax(1) == labels).count_nonzero()) / len(labels)
