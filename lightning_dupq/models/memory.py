"""Estimate MAN's memory before any weights are loaded, and refuse a run that cannot fit."""

import logging

import psutil
import torch
from pytorch_lightning import Trainer
from torch import distributed

from lightning_dupq.errors import DupqError
from lightning_dupq.nn.encoders.base import Footprint

log = logging.getLogger(__name__)

_FLOAT, _GB = 4, 1e9


def estimate(
    footprint: Footprint, encoders: int, share_frozen: bool, optimizer_shards: int
) -> dict[str, float]:
    """Bytes per rank. bf16 leaves weights and Adam's two moments in float32."""
    trained = _FLOAT * footprint.trained * encoders
    return {
        "weights": trained + _FLOAT * footprint.frozen * (1 if share_frozen else encoders),
        "gradients": trained,
        "Adam": 2 * trained / optimizer_shards,
        "activations": _FLOAT * footprint.activations,
    }


def available_bytes(trainer: Trainer) -> float:
    """What the rank with the least has, so that all ranks refuse or none does."""
    device = trainer.strategy.root_device
    if device.type == "cuda":
        free = float(torch.cuda.mem_get_info(device)[0])
    else:
        free = psutil.virtual_memory().available / trainer.num_devices
    least = torch.tensor(free, device=device)
    if trainer.world_size > 1:
        distributed.all_reduce(least, distributed.ReduceOp.MIN)
    return least.item()


def check(needs: dict[str, float], available: float, enforce: bool) -> None:
    total = sum(needs.values())
    parts = ", ".join(f"{name} {size / _GB:.1f}" for name, size in needs.items())
    summary = f"about {total / _GB:.1f} GB a rank ({parts}); {available / _GB:.1f} GB is free"
    log.info("Memory estimate: %s.", summary)
    if enforce and total > available:
        raise DupqError(
            f"This run cannot fit: it needs {summary}. Train fewer layers "
            "(model.encoder.trained_layers=2 model.share_frozen=true), set "
            "model.encoder.recompute=true, or spread Adam over more ranks "
            "(model.shard_optimizer=true). model.check_memory=false tries anyway."
        )
