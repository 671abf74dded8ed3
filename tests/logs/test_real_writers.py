"""Follows the frameworks' own writers while they write."""

import os

import numpy as np
import pytest
import torch
from runs import read

from esmon.judge import judge
from esmon.logs.library import Library
from esmon.settings import Rule

os.environ.setdefault("KERAS_BACKEND", "torch")
LOSSES = [4.0, 2.0, 1.0, 1.5, 3.0]


class Follower:
    def __init__(self, folder):
        self.folder, self.library = folder, Library([folder])
        self.seen = []

    def look(self, *_):
        self.library.refresh()
        for run in self.library.runs.values():
            self.seen.append(judge(run, Rule(patience=2)).evaluations)

    def final_run(self):
        """The one run, checked against a reading from scratch."""
        self.look()
        [followed], [whole] = self.library.runs.values(), read(self.folder).runs.values()
        assert self.library.problems == []
        assert set(followed.series) == set(whole.series)
        for name, series in whole.series.items():
            np.testing.assert_array_equal(followed.series[name].current.values, series.current.values)
        return followed


def assert_losses_judged(run, metric):
    verdict = judge(run, Rule(patience=2))
    assert (verdict.metric.name, verdict.best.value) == (metric, 1)
    assert run.series[metric].current.values.tolist() == LOSSES


@pytest.mark.parametrize("module", ["torch.utils.tensorboard", "tensorboardX"])
def test_summary_writers(tmp_path, module):
    follower = Follower(tmp_path)
    with __import__(module, fromlist=["SummaryWriter"]).SummaryWriter(str(tmp_path / "a")) as writer:
        writer.add_hparams({"width": 8}, {"hparam/loss": 0.5})
        for epoch, loss in enumerate(LOSSES):
            for batch in range(100):  # enough to fill tensorboardX's buffer, which ends in mid-record
                writer.add_scalar("batch/train_loss", 1.0, 100 * epoch + batch)
                follower.look()
            writer.add_histogram("weights", torch.randn(50), epoch)
            writer.add_scalars("loss", {"train": 1.0, "val": loss}, epoch)
    run = follower.final_run()
    [metric] = [name for name in run.series if "val" in name]
    assert_losses_judged(run, metric)
    assert (len(run.series["batch/train_loss"]), run.hyperparameters["width"]) == (500, 8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("logger", ["CSVLogger", "TensorBoardLogger"])
def test_lightning(tmp_path, logger):
    import lightning

    follower = Follower(tmp_path)

    class Model(lightning.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(1, width)

        def training_step(self, batch):
            self.log("train_loss", loss := self.layer(batch).square().mean())
            if self.current_epoch > 1:  # a new column makes CSVLogger rewrite its file
                self.log("a_latecomer", 1.0)
            follower.look()
            return loss

        def validation_step(self, batch):
            self.log("val_loss", LOSSES[min(self.current_epoch, 4)], on_step=True, on_epoch=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    data = torch.utils.data.DataLoader(torch.ones(4, 1))
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    logger = getattr(lightning.pytorch.loggers, logger)(tmp_path)
    lightning.Trainer(max_epochs=5, logger=logger, log_every_n_steps=1, **quiet).fit(Model(2), data, data)
    run = follower.final_run()
    assert_losses_judged(run, "val_loss_epoch")
    assert (run.restarts, run.hyperparameters["width"]) == ((), 2)
    assert follower.seen == sorted(follower.seen)


@pytest.mark.filterwarnings("ignore")
def test_keras(tmp_path):
    keras = pytest.importorskip("keras")

    follower = Follower(tmp_path)
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "training.log"),
        keras.callbacks.TensorBoard(tmp_path, write_graph=False),
        keras.callbacks.LambdaCallback(on_epoch_end=follower.look),
    ]
    data = np.ones((4, 1)), np.ones((4, 1))
    for epochs in (6, 4):  # a second fit truncates the table, and starts new event files
        fitted = model.fit(*data, validation_data=data, epochs=epochs, callbacks=callbacks, verbose=0)
    run = follower.final_run()
    verdict = judge(run, Rule())
    assert verdict.evaluations == 4
    assert verdict.best.value == pytest.approx(min(fitted.history["val_loss"]))
    assert {"validation/epoch_loss", "training/val_loss"} <= set(run.series)
    assert follower.seen[:6] == [1, 2, 3, 4, 5, 6]
