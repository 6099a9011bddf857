"""Adam over the parameters that are trained."""

from collections.abc import Iterable, Sequence

import torch
from torch import nn

from lightning_dupq.errors import DupqError


def trainable(*parts: object) -> list[nn.Parameter]:
    """A loss or a miner may be a plain callable, or a module with parameters of its own."""
    modules = (part for part in parts if isinstance(part, nn.Module))
    return [p for module in modules for p in module.parameters() if p.requires_grad]


def adam(
    groups: Iterable[tuple[Sequence[nn.Parameter], float]], sharded: bool = False
) -> torch.optim.Optimizer:
    """Adam over (parameters, learning rate) groups; if `sharded`, each rank updates a share."""
    settings = [{"params": list(parameters), "lr": lr} for parameters, lr in groups if parameters]
    if not settings:
        raise DupqError("The model has nothing to train. Unfreeze some of the encoder.")
    if sharded:
        from torch.distributed.optim import ZeroRedundancyOptimizer  # slow to import

        # Not fused: on resuming, ZeRO puts the step counts on the CPU, which fused Adam rejects.
        return ZeroRedundancyOptimizer(settings, torch.optim.Adam)
    return torch.optim.Adam(settings, fused=True)
