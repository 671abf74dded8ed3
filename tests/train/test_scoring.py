import weakref
from functools import partial

import pytest
import torch
from learning import VALIDATION, measure, network, run
from sklearn.metrics import f1_score, roc_auc_score
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from esmon.errors import EsmonError
from esmon.keeper import ALONE
from esmon.train import Mean, scoring
from esmon.train.perceptron import accuracy


def score(results, metrics, batches=None):
    return scoring.score(results, batches, lambda *_: 0.0, metrics, "val", ALONE)


def test_scores_that_are_no_means_are_exact_over_batches(tmp_path):
    model = network()
    metrics = {
        "f1": lambda outputs, labels: f1_score(labels, outputs.argmax(1)),
        "auc": lambda outputs, labels: roc_auc_score(labels, outputs.softmax(1)[:, 1]),
        "accuracy": Mean(accuracy),
    }
    result = run(tmp_path, model, val=DataLoader(VALIDATION, 4), metrics=metrics, epochs=2)
    for name, metric in metrics.items():
        assert result.validation[f"val/{name}"] == pytest.approx(measure(model, VALIDATION, metric))


def test_a_metric_that_keeps_its_own_sums_starts_anew_at_each_evaluation(tmp_path):
    from torchmetrics.classification import MulticlassF1Score

    model = network()
    result = run(tmp_path, model, metrics={"f1": MulticlassF1Score(2)}, epochs=3)
    assert result.validation["val/f1"] == pytest.approx(measure(model, VALIDATION, MulticlassF1Score(2)))


@pytest.mark.parametrize(
    "loss_fn",
    [
        cross_entropy,
        partial(cross_entropy, weight=torch.tensor([1.0, 2, 9])),
        torch.nn.CrossEntropyLoss(torch.tensor([1.0, 2, 9])),
    ],
)
def test_cross_entropy_is_exact_with_padding_and_class_weights(loss_fn):
    outputs = torch.randn(4, 3, 3, generator=torch.Generator().manual_seed(0))
    tokens = torch.tensor([[0, 1, 2], [2, -100, -100], [-100, -100, -100], [0, 0, -100]])
    results = [(outputs[row, None], tokens[row, None], 1) for row in range(4)]
    found = scoring.score(results, 4, loss_fn, {}, "val", ALONE)
    assert found == {"val/loss": pytest.approx(loss_fn(outputs, tokens).item())}


def test_for_a_mean_no_outputs_are_kept(monkeypatch):
    monkeypatch.setattr(scoring, "MOST_BYTES_KEPT", 0)
    alive = weakref.WeakSet()

    def results():
        for value in range(9):
            alive.add(outputs := torch.full((2,), float(value)))
            assert len(alive) <= 2
            yield outputs, None, 2

    assert score(results(), {"mean": Mean(lambda outputs, _: outputs.mean())})["val/mean"] == 4


def test_outputs_that_cannot_be_kept_are_refused_at_the_first_batch():
    results = iter([(torch.zeros(2**18), None, 1)] * 2)
    with pytest.raises(EsmonError, match=r"would need 16 GiB .* esmon\.train\.Mean"):
        score(results, {"f1": max}, batches=2**14)
    assert len(list(results)) == 1


def test_nested_outputs_are_joined_part_by_part():
    results = [({"logits": torch.ones(rows, 3), "past": None}, torch.ones(rows), rows) for rows in (2, 5)]
    assert score(results, {"rows": lambda outputs, _: len(outputs["logits"])})["val/rows"] == 7


@pytest.mark.parametrize(("widths", "message"), [((3, 4), "like shapes"), ((3, 3), "f1 must be one number")])
def test_a_metric_that_cannot_be_taken_is_named(widths, message):
    with pytest.raises(EsmonError, match=message):
        score([(torch.ones(2, width), None, 2) for width in widths], {"f1": lambda outputs, _: outputs})
