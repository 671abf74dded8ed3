"""Training may rename a module's weights, so that its best no longer load. This follows torch's own ways."""

from collections.abc import Collection
from typing import Any

from torch import nn
from torch.nn.utils import parametrize


def rename(state: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Give `state` these `names`, in place, where pruning or `torch.compile` is all that differs."""
    wanted = {_uncompiled(name): name for name in names}
    for old in [name for name in state if name not in names]:
        name, mask = _uncompiled(old), old.removesuffix("_orig") + "_mask"
        if name in wanted:
            state[wanted[name]] = state.pop(old)
        elif {f"{name}_orig", f"{name}_mask"} <= wanted.keys():  # a pruned weight is their product
            weight = state[wanted[f"{name}_orig"]] = state.pop(old)
            state[wanted[f"{name}_mask"]] = (weight != 0).to(weight.dtype)
        elif (plain := name.removesuffix("_orig")) in wanted and mask in state:
            state[wanted[plain]] = state.pop(old) * state.pop(mask)
    return state


def unparametrize(model: nn.Module, names: Collection[str]) -> None:
    """Make these weights plain again: a parametrization that came later may be unable to express them."""
    plain = set(map(_uncompiled, names))
    for path, module in list(model.named_modules()):
        for name in list(module.parametrizations) if parametrize.is_parametrized(module) else ():
            if _uncompiled(f"{path}.{name}".lstrip(".")) in plain:
                parametrize.remove_parametrizations(module, name)


def _uncompiled(name: str) -> str:
    return name.replace("_orig_mod.", "")
