"""Every random generator that training may draw from, as state that loads with `weights_only=True`."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch


class Randomness:
    def __init__(self, device: torch.device, generators: Sequence[torch.Generator]) -> None:
        self._device, self._generators = device, [torch.default_generator, *generators]
        self._accelerator = None if device.type == "cpu" else torch.get_device_module(device)

    def state_dict(self) -> dict[str, Any]:
        legacy: Any = np.random.get_state()
        kind, words, *rest = legacy
        state = {
            "python": random.getstate(),
            "numpy": (kind, torch.from_numpy(words.view(np.int32)), *rest),
            "torch": [generator.get_state() for generator in self._generators],
        }
        if self._accelerator:
            state[self._device.type] = self._accelerator.get_rng_state(self._device)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        kind, words, place, has_gauss, gauss = state["numpy"]
        np.random.set_state((kind, words.numpy().view(np.uint32), place, has_gauss, gauss))
        random.setstate(state["python"])
        for generator, saved in zip(self._generators, state["torch"], strict=False):
            generator.set_state(saved)
        if self._accelerator and self._device.type in state:
            self._accelerator.set_rng_state(state[self._device.type], self._device)


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
