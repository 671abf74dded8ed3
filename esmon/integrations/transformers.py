"""`Trainer(..., callbacks=[EsmonCallback()])`, for Hugging Face's Trainer."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from esmon.control.signals import FATAL
from esmon.errors import EsmonError
from esmon.integrations.keeping import Keeping, refuse_sharded, stated_mode
from esmon.integrations.unwinding import when_unwound
from esmon.keeper import Keeper, pytorch
from esmon.keeper.workers import shielded


class EsmonCallback(Keeping, TrainerCallback):
    __doc__ = Keeping.__doc__

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        ranks, model, optimizer = pytorch.ranks(), parts["model"], parts["optimizer"]
        refuse_sharded(bool(args.fsdp or args.deepspeed) or ranks.size != args.world_size)
        while hasattr(optimizer, "optimizer"):  # accelerate's wrapper takes no hooks
            optimizer = optimizer.optimizer
        self._judged, mode = _key_of(self.metric or args.metric_for_best_model), self.mode
        if self._judged and not mode and self._judged == _key_of(args.metric_for_best_model):
            stated = "max" if args.greater_is_better else "min"
            mode = stated_mode(self._judged, stated, "min" if self._judged.endswith("loss") else "max")  # type: ignore[arg-type]
        self._evaluated_at: int | None = None
        self._awaited_since: int | None = None
        keeper = self._open(
            self.logdir or args.output_dir or ".",
            pytorch.TorchWeights(model, ranks, skip_frozen=hasattr(model, "peft_config")),
            pytorch.RateCuts([optimizer]),
            state.global_step or None,
            metric=self._judged,
            mode=mode,
            rule=self.rule and replace(self.rule, metric=None),
            planned_steps=state.max_steps,
            ranks=ranks,
            defer_signals=FATAL,
        )
        when_unwound("_inner_training_loop", lambda: self._keeper is keeper, self._close)
        loader = getattr(parts["train_dataloader"], "base_dataloader", None)  # within accelerate's wrapper
        if loader is not None and loader.num_workers:
            loader.worker_init_fn = shielded(loader.worker_init_fn)

    def on_step_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        self._leave_if_interrupted()  # the Trainer has evaluated and saved the step before

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        if (keeper := self._keeper) and keeper.should_stop(state.global_step):
            _wind_up(keeper, args, control)

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        if (keeper := self._keeper) and "loss" in (logs := _numbers(parts["logs"])):
            if "learning_rate" in logs:
                logs["learning_rate"] *= keeper.lr_scale
            keeper.log(state.global_step, logs)

    def on_evaluate(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        values = {name: v for name, v in _numbers(parts["metrics"]).items() if name.startswith("eval_")}
        if not (keeper := self._keeper) or not values:
            return
        # The Trainer calls once for each of several data sets, and names it in every key.
        if "eval_runtime" not in values and self._judged not in values:
            self._log_other_set(keeper, state.global_step, values)
        elif self._evaluated_at != state.global_step:
            self._evaluated_at = state.global_step
            keeper.evaluated(state.global_step, values)
            if keeper.is_stopping:
                _wind_up(keeper, args, control)

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        if self._keeper:
            self._keeper.wait()  # so that a job resumed from this checkpoint finds the best

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **parts: Any
    ) -> None:
        self._leave_if_interrupted()
        # The Trainer has just loaded its own best, which after a resume may be one that we never saw.
        step, value = state.best_global_step, state.best_metric
        is_loaded = args.load_best_model_at_end and str(state.best_model_checkpoint).endswith(f"-{step}")
        is_ours = self._judged == _key_of(args.metric_for_best_model)
        if self._keeper and is_loaded and is_ours and step is not None and value is not None:
            self._keeper.offer(step, value)
        self._finish()

    def _log_other_set(self, keeper: Keeper, step: int, values: Mapping[str, float]) -> None:
        if self._awaited_since is None:
            self._awaited_since = step
        if not self._judged or (self._evaluated_at is None and step > self._awaited_since):
            raise EsmonError(f"with several evaluation sets, give metric: one like {next(iter(values))}")
        keeper.log(step, values)


def _wind_up(keeper: Keeper, args: TrainingArguments, control: TrainerControl) -> None:
    """A job that saves at intervals gets a checkpoint of this step, to resume from."""
    if keeper.interruption:
        control.should_save |= args.save_strategy in ("steps", "epoch")
    else:
        control.should_training_stop = True
        control.should_save |= args.save_strategy == "steps"  # a stop ends the epoch too


def _key_of(metric: str | None) -> str | None:
    """`loss`, `eval/loss` and `eval_loss` all name the last."""
    return metric and "eval_" + metric.removeprefix("eval_").removeprefix("eval/")


def _numbers(logs: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in logs.items() if isinstance(value, Real) and name != "epoch"}
