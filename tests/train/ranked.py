"""Jobs for torchrun to start: `ranked.py FOLDER`. Each rank saves what it saw, for test_ranks.py."""

import contextlib
import os
import signal
import sys
from functools import partial
from pathlib import Path

import torch
from hardware import DEVICE, share_one_gpu
from learning import TEST, TRAIN, VALIDATION, network, run
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, Subset

from esmon import cli
from esmon.errors import EsmonError
from esmon.settings import Rule

FOLDER, RANK = Path(sys.argv[1]), int(os.environ["RANK"])
METRICS = {"median": lambda outputs, _: outputs[:, 0].median(), "rows": lambda _, targets: len(targets)}
seen = {}
share_one_gpu(RANK)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(Subset(TRAIN, range(24) if RANK else range(24, 64)))


def shard(data, size, **options):
    return DataLoader(data, size, sampler=DistributedSampler(data, 2, RANK, **options))


def job(name, model=None, **options):
    model = model or network()
    torch.manual_seed(RANK)
    options = {"train": shard(TRAIN, 8), "val": shard(VALIDATION, 7), "epochs": 4, **options}
    result = run(FOLDER / name, model, metrics=METRICS, **options)
    seen[name] = vars(result) | {"checkpoint": None, "weights": model.cpu().state_dict()}


job("stopped", epochs=10**6, at={} if RANK else {50: (FOLDER / "stopped" / "STOP").touch})
job("padded", test_loader=shard(Subset(TEST, range(49)), 7, drop_last=True))
job(
    "uneven",
    train=DataLoader(Stream(), 8),
    val=DataLoader(Subset(VALIDATION, range(2, 101) if RANK else [0, 1]), 7),
)
job("empty", val=[] if RANK else [VALIDATION[:]])
job("cut", epochs=99, rule=Rule(patience=1, min_delta=1, on_plateau="cut-lr", lr_floor=0.25))
job("halves", network()[::3], train=shard(TRAIN, 16), accumulate=2)
with contextlib.suppress(SystemExit):
    job("resumed", at={2: partial(signal.raise_signal, signal.SIGTERM)} if RANK else {})
job("resumed", resume=True)
try:
    job("padded")
except EsmonError as error:
    seen["refusal"] = str(error)
options = ["--task", f"{FOLDER}/data.npz", "--epochs", "2", "--device", DEVICE]
seen["status"] = cli.run(["train", f"{FOLDER}/command", *options])
torch.save(seen, FOLDER / f"rank{RANK}.pt")
