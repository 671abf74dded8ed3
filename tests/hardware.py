"""The tests' jobs train on a GPU where there is one. An empty CUDA_VISIBLE_DEVICES keeps them on the CPU."""

import os

import torch

GPUS = torch.cuda.device_count()  # unlike `is_available`, this leaves the process free to fork
DEVICE = "cuda" if GPUS else "cpu"


def share_one_gpu(rank):
    """NCCL refuses two ranks on one GPU, unless it takes them for two hosts. Then they talk over loopback."""
    if GPUS == 1:
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
