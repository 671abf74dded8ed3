"""Where the tests' jobs train: on the CPU, or with TEST_DEVICE=cuda on one GPU or two."""

import os

import torch

DEVICE = os.environ.get("TEST_DEVICE", "cpu")
GPUS = torch.cuda.device_count() if DEVICE == "cuda" else 0  # counting leaves the process free to fork


def share_one_gpu(rank):
    """NCCL refuses two ranks on one GPU, unless it takes them for two hosts. Then they talk over loopback."""
    if GPUS == 1:
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
