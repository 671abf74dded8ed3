"""`model.fit(..., callbacks=[EsmonCallback(logdir)])`, for Keras 3."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from inspect import currentframe
from io import BufferedWriter
from pathlib import Path
from traceback import walk_stack
from typing import Any
from zipfile import BadZipFile

import keras
import numpy as np

from esmon.control.mailbox import Mailbox
from esmon.control.signals import FATAL
from esmon.errors import EsmonError
from esmon.integrations.keeping import Keeping
from esmon.integrations.unwinding import when_unwound
from esmon.keeper import Best
from esmon.settings import Mode, Rule

type Arrays = list[np.ndarray[Any, Any]]


class EsmonCallback(Keeping, keras.callbacks.Callback):  # type: ignore[misc]
    __doc__ = Keeping.__doc__

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        *,
        metric: str | None = None,
        mode: Mode | None = None,
        rule: Rule | None = None,
    ) -> None:
        super().__init__(logdir, metric=metric, mode=mode, rule=rule)
        self._folder, self._is_starting = logdir, False

    def on_train_begin(self, logs: Any = None) -> None:
        self._is_starting = True
        if callers := _calling_list():
            callers.callbacks = self._placed_behind(callers.callbacks, _sets_weights)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._is_starting:  # only the first epoch's number tells a fresh start from a resumed one
            self._start(epoch)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._keeper and self._keeper.should_stop():
            self._stop()

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._keeper and batch == 0 and any(each.use_ema for each in _optimizers_of(self.model)):
            self._keeper.pin()  # SwapEMAWeights will have swapped back by the epoch's end

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        if not (keeper := self._keeper):
            return
        values = {}
        for name, value in (logs or {}).items():
            with suppress(TypeError, ValueError):  # a metric may be a vector, with a figure for each class
                values[name] = float(value)
        values["learning_rate"] = float(_optimizers_of(self.model)[0].learning_rate) * keeper.lr_scale
        validation = {name: values.pop(name) for name in list(values) if name.startswith("val_")}
        if validation or self.metric in values:
            keeper.evaluated(epoch, values | validation)
            keeper.wait()  # BackupAndRestore may save next, and must not get ahead of the best
        else:
            keeper.log(epoch, values)
        if keeper.is_stopping:
            self._stop()

    def on_train_end(self, logs: Any = None) -> None:
        if self._is_starting and self.params["epochs"]:  # resumed with no epoch left
            receipt = Mailbox(Path(self._folder)).read().receipt
            done = receipt.last_step + 1 if receipt and receipt.last_step else 0  # may be more than `epochs`
            self._start(max(done, self.params["epochs"]))
        self._finish()

    def _start(self, epoch: int) -> None:
        self._is_starting = False
        keeper = self._open(
            self._folder,
            KerasWeights(self.model),
            RateCuts(self.model),
            step=epoch - 1 if epoch else None,
            planned_steps=self.params["epochs"] - 1,
            defer_signals=FATAL,
        )
        when_unwound("fit", lambda: self._keeper is keeper, self._close)

    def _stop(self) -> None:
        self._leave_if_interrupted()  # at an orderly end, BackupAndRestore would delete its backup
        self.model.stop_training = True


def load_best(model: keras.Model, path: str | os.PathLike[str]) -> Best:
    """Give `model` the weights in a run's `best.npz`."""
    weights = KerasWeights(model)
    arrays, best = weights.read(Path(path))
    weights.restore(arrays)
    return best


class KerasWeights:
    """The arrays of `get_weights`, in order. Keras's own formats can only be written from a live model."""

    filename = "best.npz"

    def __init__(self, model: keras.Model) -> None:
        self._model = model

    def copy(self) -> Arrays:
        return [np.array(array) for array in self._model.get_weights()]

    def restore(self, snapshot: Arrays) -> None:
        self._model.set_weights(snapshot)

    def write(self, file: BufferedWriter, snapshot: Arrays, best: Best) -> None:
        # numpy would store bfloat16 as nameless bytes; float32 holds it exactly.
        arrays = (array.astype(np.float32) if array.dtype.kind == "V" else array for array in snapshot)
        np.savez(file, *arrays, best=json.dumps(asdict(best)))

    def read(self, path: Path) -> tuple[Arrays, Best]:
        try:
            with np.load(path) as saved:
                arrays = [saved[f"arr_{at}"] for at in range(len(saved) - 1)]
                if [array.shape for array in arrays] != [tuple(each.shape) for each in self._model.weights]:
                    raise ValueError("it is another model's")
                return arrays, Best(**json.loads(str(saved["best"])))
        except (OSError, EOFError, BadZipFile, LookupError, TypeError, ValueError) as error:
            raise EsmonError(f"cannot load {path}: {error}") from error


class RateCuts:
    """Scales the rate only while the optimizer applies gradients: schedules and callbacks see their own."""

    def __init__(self, model: keras.Model) -> None:
        self._model, self._is_cut = model, False

    def __call__(self, scale: float) -> None:
        for optimizer in _optimizers_of(self._model):
            vars(optimizer)["apply"] = _scaled_apply(optimizer, scale)
        self._is_cut = True
        self._model.make_train_function(force=True)  # a compiled step has the old factor built in

    def remove(self) -> None:
        if self._is_cut:
            for optimizer in _optimizers_of(self._model):
                vars(optimizer).pop("apply", None)
            self._model.make_train_function(force=True)


def _calling_list() -> Any:
    """The CallbackList of this `fit`, which Keras shows to no callback."""
    owners = (frame.f_locals.get("self") for frame, _ in walk_stack(currentframe()))
    return next((owner for owner in owners if isinstance(owner, keras.callbacks.CallbackList)), None)


def _sets_weights(callback: keras.callbacks.Callback) -> bool:
    return bool(getattr(callback, "restore_best_weights", False))


def _scaled_apply(optimizer: Any, scale: float) -> Any:
    kind = type(optimizer)

    def rate() -> Any:
        return kind._get_current_learning_rate(optimizer) * scale

    def apply(*arguments: Any, **options: Any) -> Any:
        vars(optimizer)["_get_current_learning_rate"] = rate  # a schedule makes `learning_rate` read-only
        try:
            return kind.apply(optimizer, *arguments, **options)
        finally:
            del vars(optimizer)["_get_current_learning_rate"]

    return apply


def _optimizers_of(model: keras.Model) -> list[Any]:
    outer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    return [getattr(each, "inner_optimizer", each) for each in getattr(outer, "optimizers", [outer])]
