import json
from dataclasses import asdict
from math import inf, nan

import pytest
from jobs import disk_full_at, logged, starts, wait_for

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Request
from esmon.errors import EsmonError
from esmon.keeper import Best, Keeper
from esmon.settings import Rule


class Model:
    """The smallest framework: its weights are the step at which it stands."""

    filename = "best.json"
    weights = None

    def copy(self):
        return self.weights

    def restore(self, snapshot):
        self.weights = snapshot

    def write(self, file, snapshot, best):
        file.write(json.dumps([snapshot, asdict(best)]).encode())

    def read(self, path):
        snapshot, best = json.loads(path.read_text())
        return snapshot, Best(**best)


@pytest.fixture
def model():
    return Model()


def train(keeper, model, values):
    for value in values:
        model.weights = keeper.step + 1
        keeper.evaluated(model.weights, {keeper.job.card.metric or "val/loss": value})
        keeper.wait()
        if keeper.should_stop():
            break


@pytest.mark.parametrize(
    ("metric", "values", "best"),
    [
        ("val/loss", [3, 1, 1, 2], 2),
        ("val/accuracy", [0.1, 0.9, 0.9, 0.2], 2),
        ("val/loss", [nan, 2, nan, -inf, 3], 2),
        ("val/accuracy", [0.5, inf, 1e39], 1),
        ("val/loss", [0.1, 0.1 - 1e-12], 1),  # a tie, as logged
        ("val/loss", [nan, nan], None),
    ],
)
def test_the_first_finite_optimum_is_restored(tmp_path, model, metric, values, best):
    with Keeper(tmp_path, model, metric=metric) as keeper:
        train(keeper, model, values)
        keeper.restore()
    receipt = Mailbox(tmp_path).read().receipt
    assert model.weights == (best or len(values))
    assert (receipt.restored_step, receipt.restored_value) == (best, dict(logged(tmp_path, metric)).get(best))


def test_the_best_is_on_disk_before_its_log_line(tmp_path):
    class Watched(Model):
        def write(self, file, snapshot, best):
            seen.append((best.step, len(logged(tmp_path, "val/loss"))))

    seen, model = [], Watched()
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [3, 2])
    assert seen == [(1, 0), (2, 1)]


@pytest.mark.parametrize(
    ("values", "delta", "stop", "best"),
    [
        ([1, 0.94, 0.88, 0.82, 0.76, 0.70, 0.64], 0.1, None, 7),
        ([1, 0.5, 0.45, 0.6, 0.6, 0.6], 0.1, 4, 3),
        ([1, 0.9, nan, nan, nan, nan], 0, 4, 2),
        ([1.0, 0.9, 2, 2, 2], 0.1, 4, 2),  # a gain of 0.1 in float32 only
    ],
)
def test_with_a_rule_the_job_stops_by_itself(tmp_path, model, values, delta, stop, best):
    with Keeper(tmp_path, model, metric="val/loss", rule=Rule(patience=2, min_delta=delta)) as keeper:
        train(keeper, model, values)
        keeper.restore()
    receipt = Mailbox(tmp_path).read().receipt
    assert (receipt.state, receipt.last_step) == (("stopped", stop) if stop else ("finished", len(values)))
    assert model.weights == best


def test_a_stop_from_a_lagging_log_is_declined(tmp_path, model):
    mailbox = Mailbox(tmp_path)
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [2, 3, 3, 1])
        mailbox.post(Request(keeper.job.card.attempt, automatic=True, stop_step=3))
        wait_for(lambda: keeper.should_stop() or not mailbox.stop_path.exists())
        assert not keeper.should_stop()


@pytest.mark.parametrize(("before", "ending", "last_step"), [(3, KeyboardInterrupt(), 4), (4, None, 7)])
def test_patience_survives_a_requeue_and_is_renewed_after_a_stop(tmp_path, model, before, ending, last_step):
    settings = {"metric": "val/loss", "rule": Rule(patience=3)}
    old = Keeper(tmp_path, model, **settings)
    train(old, model, [1, 2, 2, 2][:before])
    old.close(ending)
    model = Model()
    with Keeper(tmp_path, model, resume=True, step=old.step, **settings) as keeper:
        assert starts(tmp_path) == [before + 1]
        train(keeper, model, [2] * 9)
        keeper.restore()
    assert (keeper.step, model.weights) == (last_step, 1)


def test_a_fresh_start_drops_the_old_best(tmp_path, model):
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [1])
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        assert (starts(tmp_path), (tmp_path / "best.json").exists()) == ([0], False)
        train(keeper, model, [6, 5])
        assert keeper.restore() == Best("val/loss", "min", 2, 5)


def test_a_best_by_one_metric_is_not_compared_with_another(tmp_path, model):
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [1])
    with pytest.raises(EsmonError, match="best by val/loss"):
        Keeper(tmp_path, model, metric="val/accuracy", resume=True)


def test_an_unknown_direction_is_never_guessed(tmp_path, model):
    with pytest.raises(EsmonError, match="lower or a higher val/zork"):
        Keeper(tmp_path, model, metric="val/zork")
    assert not list(tmp_path.iterdir())


def test_a_disk_that_fills_and_clears_loses_nothing(tmp_path, model, caplog):
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [3])
        with disk_full_at(20):
            train(keeper, model, [1, 2])
            keeper.restore()
        assert keeper.checkpoint is None
        assert Model().read(tmp_path / "best.json")[1].step == 1
    assert "cannot save best.json" in caplog.text
    assert Model().read(tmp_path / "best.json")[1].step == 2
    assert Mailbox(tmp_path).read().receipt.checkpoint == "best.json"
    assert logged(tmp_path, "val/loss") == [(1, 3), (2, 1), (3, 2)]


def test_what_a_killed_save_left_is_cleared(tmp_path, model):
    (draft := tmp_path / ".best.json.0123456789ab.tmp").write_text("half")
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [1])
    assert not draft.exists()
