"""Lightning and the Trainer on two ranks. One pair of processes plays every scene: imports are slow."""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import pytest
from jobs import asking, cutting, ending_of, logged, mail_of, the_run

LONG = 2000  # epochs: only a stop ends these
# Each rank's batches. Rank 0's is best at 4, the mean of both ranks' means too, and the whole set at 16.
SHARDS = [[[4.0]], [[16.0, 16.0, 16.0], [4.0]]]


def play(rank, root):
    import torch
    import torch.distributed as dist
    from hardware import DEVICE, GPUS, share_one_gpu
    from lightning.pytorch.strategies import DDPStrategy
    from walkers import At, Strider, Walker, Wanderer, fit_lightning, trainer_for

    from esmon.integrations import lightning, transformers
    from esmon.settings import Rule

    place = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "WORLD_SIZE": 2,
        "LOCAL_WORLD_SIZE": 2,
        "MASTER_ADDR": "127.0.0.1",
    }
    os.environ.update({name: str(value) for name, value in place.items()})
    share_one_gpu(rank)
    backend = "nccl" if GPUS else "gloo"
    dist.init_process_group(backend, f"file://{root}/meeting", rank=rank, world_size=2)
    seen = {}

    def orders(folder):
        return {} if rank else {13: cutting(folder, 0.5), 30: asking(folder)}

    def under_lightning(name, at, rule=None, kind=Walker, **options):
        devices = [torch.device(DEVICE, index % GPUS if GPUS else None) for index in (0, 1)]
        two = {"devices": "auto", "strategy": DDPStrategy(parallel_devices=devices)}
        model, two = kind(at), two | {"logger": False, "max_epochs": LONG}
        trainer = fit_lightning(root / name, model, lightning.EsmonCallback(rule=rule), **two | options)
        seen[name] = model.w.item(), trainer.global_step

    def under_trainer(name, at, rule=None, resume=None, **options):
        model, callback = Strider(), transformers.EsmonCallback(rule=rule)
        options = {"num_train_epochs": LONG, "ddp_backend": backend, **options}
        trainer = trainer_for(root / name, model, At(at), callback, **options)
        trainer.train(resume_from_checkpoint=resume)
        seen[name] = model.w.item(), trainer.state.global_step

    under_lightning("lightning-stopped", orders(root / "lightning-stopped"))
    under_lightning("lightning-resumed", {}, max_epochs=4)
    dist.barrier()
    last = next(root.glob("lightning-resumed/checkpoints/*.ckpt"))
    under_lightning("lightning-resumed", {}, Rule(patience=3), resume=last)
    under_lightning("lightning-board", {}, Rule(patience=3), logger=True)
    shard = torch.utils.data.DataLoader(list(map(torch.tensor, SHARDS[rank])), batch_size=None)
    own = {"validation": shard, "use_distributed_sampler": False, "limit_train_batches": 4}
    under_lightning("lightning-shards", {}, Rule(patience=3), Wanderer, logger=True, **own)
    under_trainer("trainer-stopped", orders(root / "trainer-stopped"))
    under_trainer("trainer-resumed", {}, num_train_epochs=4, save_strategy="epoch")
    dist.barrier()
    under_trainer("trainer-resumed", {}, Rule(patience=3), resume=True)
    (root / f"rank{rank}.json").write_text(json.dumps(seen))


@pytest.fixture(scope="module")
def root(two_ranks):
    process, root = two_ranks
    assert process.wait(900) == 0, process.said()[-5000:]
    return root


def outcome(root, name):
    """The weight and the step with which both ranks must have ended."""
    first, second = (json.loads((root / f"rank{rank}.json").read_text())[name] for rank in (0, 1))
    assert first == second
    return tuple(first)


@pytest.mark.parametrize(
    ("name", "metric", "behind", "bias"), [("lightning", "val_loss", 1, 0.5), ("trainer", "eval_loss", 0, 0)]
)
def test_both_ranks_cut_stop_and_restore_together(root, audit, name, metric, behind, bias):
    folder = root / f"{name}-stopped"
    weight, step = outcome(root, folder.name)
    assert (weight, ending_of(folder)) == (12, ("stopped", step - behind, 12 - behind))
    [(cut_after, scale)] = mail_of(folder).cuts
    cut_after += behind
    # Lightning's ranks differ by 1 and do not sync, so their mean has a bias.
    assert logged(folder, metric)[-1][1] == cut_after + (step - cut_after) * scale - 12 + bias
    assert the_run(audit(folder)) == (metric, -(-step // 4), 12 - behind)


@pytest.mark.parametrize("name", ["lightning-resumed", "trainer-resumed", "lightning-board"])
def test_both_ranks_stop_by_the_rule_and_get_the_best_that_rank_0_kept(root, audit, name):
    assert outcome(root, name) == (12, 24)
    assert the_run(audit(root / name))[1] == 6


def test_unequal_shards_are_judged_as_one_set_though_the_logger_has_rank_0s_alone(root, audit):
    folder = root / "lightning-shards/lightning_logs/version_0"
    assert outcome(root, "lightning-shards") == (16, 28)
    assert the_run(audit(folder)) == ("val_loss", 7, 15)
    at_best = {
        n: dict(logged(folder, f"val_{n}", "events*.esmon"))[15] for n in ("loss", "total", "worst", "ranks")
    }
    assert at_best == pytest.approx({"loss": 24 / 5, "total": 24, "worst": 12, "ranks": 2})


if __name__ == "__main__":
    import walkers  # noqa: F401 (once, for both ranks)

    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=play, args=(rank, Path(sys.argv[1])), daemon=True) for rank in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(400)
    sys.exit(any(process.exitcode != 0 for process in ranks))
