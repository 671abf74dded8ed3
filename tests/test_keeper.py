import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from math import inf, nan

import numpy as np
import pytest
from jobs import asking, cutting, disk_full_at, every_call_looks, logged, mail_of, starts, wait_for  # noqa: F401

from esmon.control.mailbox import Mailbox
from esmon.control.messages import Card, Request
from esmon.errors import EsmonError
from esmon.judge import judge
from esmon.keeper import Best, Keeper
from esmon.series import Run, Series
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


def test_a_fresh_start_sets_the_old_best_aside(tmp_path, model):
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        train(keeper, model, [1])
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        assert (starts(tmp_path), (tmp_path / "best.json").exists()) == ([0], False)
        assert Model().read(tmp_path / "best.json.old")[1].value == 1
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


def test_training_goes_on_during_a_slow_write_and_only_the_log_waits(tmp_path):
    class Slow(Model):
        def write(self, file, snapshot, best):
            begun.set()
            assert go.wait(120)
            order.append(best.step)
            super().write(file, snapshot, best)

    def write_last(file):
        order.append(("last", len(logged(tmp_path, "val/loss"))))

    model, order, begun, go = Slow(), [], threading.Event(), threading.Event()
    with Keeper(tmp_path, model, metric="val/loss") as keeper:
        keeper.save("last", write_last)
        for model.weights, value in enumerate([3, 2, 1, 5], 1):
            keeper.evaluated(model.weights, {"val/loss": value})
            keeper.save("last", write_last)
            assert begun.wait(120)
        assert logged(tmp_path, "val/loss") == []
        go.set()
        wait_for(lambda: ("last", 4) in order)
    assert [step for step in order if isinstance(step, int)] == [1, 3]  # the second was overtaken
    assert order[-2:] == [3, ("last", 4)]
    assert Model().read(tmp_path / "best.json")[0] == 3


def test_a_state_that_cannot_be_written_fails_the_job(tmp_path, model):
    with pytest.raises(TypeError), Keeper(tmp_path, model, metric="val/loss") as keeper:
        model.weights = object()
        keeper.evaluated(1, {"val/loss": 1})
    assert (mail_of(tmp_path).receipt.state, mail_of(tmp_path).receipt.checkpoint) == ("failed", None)


@pytest.mark.parametrize("rule", [Rule(), Rule(patience=4, min_delta=0.02, warmup=3), Rule(like="lightning")])
@pytest.mark.parametrize("seed", range(4))
def test_a_job_stops_where_an_audit_of_its_values_would(tmp_path, model, rule, seed):
    steps = np.arange(1, 81)
    noise = np.random.default_rng(seed).normal(0, 0.02, len(steps))
    values = (1 / steps + steps / 100 + noise + (seed == 3) * (steps > 7) * 1e6).astype(np.float32)
    with Keeper(tmp_path, model, metric="val/loss", rule=rule) as keeper:
        for model.weights, value in enumerate(values, 1):
            keeper.evaluated(model.weights, {"val/loss": value})
            if keeper.is_stopping:
                break
    verdict = judge(Run("a", tmp_path, {"val/loss": Series.of("val/loss", steps, values)}, 80), rule)
    assert (keeper.step, keeper.best.step) == (verdict.stop.step, verdict.best.step)


def test_its_own_rule_cuts_the_rate_to_the_floor_across_a_requeue(tmp_path, model):
    scales = []
    rule = Rule(patience=2, on_plateau="cut-lr", lr_floor=1 / 8)
    settings = {"metric": "val/loss", "rule": rule, "on_cut": scales.append}
    old = Keeper(tmp_path, model, **settings)
    train(old, model, [1, 2, 2, 2, 2])
    old.close(KeyboardInterrupt())
    with Keeper(tmp_path, model, resume=True, step=4, **settings) as keeper:  # from before the second cut
        train(keeper, model, [2] * 20)
    assert scales == [0.5, 0.25, 0.5, 0.25, 0.125]
    assert (mail_of(tmp_path).cuts, keeper.step) == (((3, 0.5), (5, 0.25), (7, 0.125)), 9)


def test_a_diverged_run_is_stopped_and_not_cut(tmp_path, model):
    with Keeper(tmp_path, model, rule=Rule(on_plateau="cut-lr"), on_cut=print) as keeper:
        train(keeper, model, [2, 1] + [nan] * 30)
    assert (mail_of(tmp_path).receipt.state, mail_of(tmp_path).cuts) == ("stopped", ())


@pytest.mark.usefixtures("every_call_looks")
def test_a_job_that_cannot_cut_its_rate_never_says_it_has(tmp_path, model):
    with Keeper(tmp_path, model) as keeper:
        cutting(tmp_path, 0.5)()
        train(keeper, model, [1, 2])
    assert (mail_of(tmp_path).cuts, keeper.lr_scale) == ((), 1)


@pytest.mark.parametrize(("again", "matched"), [(0.1, True), (0.100001, True), (0.11, False), (nan, False)])
def test_the_receipt_says_whether_the_restored_weights_scored_the_same(tmp_path, model, again, matched):
    with Keeper(tmp_path, model) as keeper:
        train(keeper, model, [0.1, 0.2])
        keeper.restore()
        keeper.revalidated({"val/loss": again})
    assert mail_of(tmp_path).receipt.restore_matched is matched


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_is_refused_while_its_job_is_alive(tmp_path, model, monkeypatch, resume):
    monkeypatch.setattr("esmon.control.attempt.HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr("esmon.keeper.claim.BEATS_AWAITED", 300)
    with Keeper(tmp_path, model) as keeper:
        train(keeper, model, [1])
        with pytest.raises(EsmonError, match="another job is running"):
            Keeper(tmp_path, Model(), resume=resume)
        assert (mail_of(tmp_path).attempt, starts(tmp_path)) == (keeper.job.card.attempt, [])
        assert (tmp_path / "best.json").exists()


def test_the_card_of_a_killed_job_keeps_nobody_out(tmp_path, model):
    Mailbox(tmp_path).write_card(Card("old", host="node7", pid=1, heartbeat_seconds=0.05))
    with Keeper(tmp_path, model, resume=True) as keeper:
        assert keeper.job.card.attempt == "old"


def test_a_deferred_signal_lets_the_step_end_and_a_second_ctrl_c_does_not(tmp_path, model):
    with pytest.raises(KeyboardInterrupt), Keeper(tmp_path, model, defer_signals=True) as keeper:
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        assert keeper.should_stop() and keeper.interruption.code == 143
        signal.raise_signal(signal.SIGINT)
    assert (mail_of(tmp_path).receipt.state, mail_of(tmp_path).receipt.reason) == ("interrupted", "SIGTERM")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_deferred_signal_that_comes_after_the_last_step_is_not_lost(tmp_path, model):
    with pytest.raises(KeyboardInterrupt), Keeper(tmp_path, model, metric="val/loss", defer_signals=True):
        signal.raise_signal(signal.SIGINT)
    assert mail_of(tmp_path).receipt.state == "finished"


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM])
def test_a_sigterm_while_an_interrupted_job_saves_its_best_loses_nothing(tmp_path, first):
    class Signalling(Model):
        def write(self, file, snapshot, best):
            if threading.current_thread() is not threading.main_thread():
                raise OSError("left for the close")
            signal.raise_signal(signal.SIGTERM)
            super().write(file, snapshot, best)

    with pytest.raises((SystemExit, KeyboardInterrupt)), Keeper(tmp_path, Signalling()) as keeper:
        keeper.evaluated(7, {"val/loss": 1})
        signal.raise_signal(first)
    receipt = mail_of(tmp_path).receipt
    assert (receipt.state, receipt.reason, receipt.checkpoint) == ("interrupted", first.name, "best.json")
    assert (Model().read(tmp_path / "best.json")[1].step, logged(tmp_path, "val/loss")) == (7, [(7, 1)])


class ThreadRanks:
    size = 3

    def __init__(self, rank, barrier, table):
        self.rank, self._barrier, self._table, self.meetings = rank, barrier, table, 0

    def gather(self, value):
        self.meetings += 1
        self._table[self.rank] = value
        self._barrier.wait(120)
        values = list(self._table)
        self._barrier.wait(120)
        return values

    def share(self, value):
        return self.gather(value)[0]


def on_three_ranks(job):
    barrier, table = threading.Barrier(3), [None] * 3
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(job, (ThreadRanks(rank, barrier, table) for rank in range(3))))


@pytest.mark.usefixtures("every_call_looks")
def test_ranks_cut_and_stop_on_one_step_without_meeting_at_each(tmp_path, monkeypatch):
    monkeypatch.setattr("esmon.keeper.accord.MEETING_SECONDS", 1e6)
    orders = {500: cutting(tmp_path, 0.5), 2000: asking(tmp_path)}

    def job(ranks):
        cuts, folder = [], tmp_path / "unused" if ranks.rank else tmp_path
        with Keeper(folder, Model(), ranks=ranks, on_cut=lambda scale: cuts.append((step, scale))) as keeper:
            for step in range(1, 3000):
                if ranks.rank == 0:
                    orders.get(step, int)()
                if step % 700 == 0:  # only rank 0's figures count
                    keeper.evaluated(step, {"val/loss": -step if ranks.rank else step})
                if keeper.should_stop(step):
                    break
            return step, cuts, keeper.restore(), ranks.meetings

    first, *others = on_three_ranks(job)
    step, cuts, best, meetings = first
    assert others == [first] * 2 and not (tmp_path / "unused").exists()
    assert 2000 <= step <= 2100 and meetings < 50 and best.step == 700
    assert tuple(cuts) == mail_of(tmp_path).cuts != ()


def test_rank_0s_refusal_reaches_every_rank(tmp_path):
    (tmp_path / "file").touch()

    def job(ranks):
        with pytest.raises(EsmonError) as refusal:
            Keeper(tmp_path / "file", Model(), ranks=ranks)
        return str(refusal.value)

    assert on_three_ranks(job) == [f"cannot write to {tmp_path}/file: it is not a folder"] * 3
