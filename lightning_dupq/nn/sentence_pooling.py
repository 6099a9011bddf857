"""From a transformer's token states to one vector: poolings, and the layers that may follow."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

# Each function takes states [texts, tokens, dim] and a 0/1 mask [texts, tokens].


def _at(states: Tensor, positions: Tensor) -> Tensor:
    return states.gather(1, positions[:, None, None].expand(-1, 1, states.size(2)))[:, 0]


def _numbered(mask: Tensor) -> Tensor:
    return mask * torch.ones_like(mask).cumsum(1)


def _first(states: Tensor, mask: Tensor) -> Tensor:
    return _at(states, mask.int().argmax(1))


def _last(states: Tensor, mask: Tensor) -> Tensor:
    return _at(states, _numbered(mask).int().argmax(1))


def _max(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(mask[..., None] == 0, -1e9).amax(1)


def _mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(1) / weights.sum(1, keepdim=True).clamp(min=1)


def _mean_sqrt(states: Tensor, mask: Tensor) -> Tensor:
    return _mean(states, mask) * mask.sum(1, keepdim=True).float().sqrt()


def _weighted_mean(states: Tensor, mask: Tensor) -> Tensor:
    return _mean(states, _numbered(mask))


class Pooling(NamedTuple):
    """A pooling function, and what sentence-transformers calls it in new and in old folders."""

    apply: Callable[[Tensor, Tensor], Tensor]
    their_name: str
    their_flag: str


# In the order in which an old folder's flags are concatenated.
POOLINGS = {
    "first": Pooling(_first, "cls", "pooling_mode_cls_token"),
    "max": Pooling(_max, "max", "pooling_mode_max_tokens"),
    "mean": Pooling(_mean, "mean", "pooling_mode_mean_tokens"),
    "mean_sqrt": Pooling(_mean_sqrt, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    "weighted_mean": Pooling(_weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    "last": Pooling(_last, "lasttoken", "pooling_mode_lasttoken"),
}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


@dataclass(frozen=True)
class Layer:
    """One step after the pooling.

    Attributes:
        kind: "dense", or "normalize" for scaling to unit length, which needs no other field.
        inputs: The size of the vector that it takes.
        outputs: The size of the vector that it gives.
        bias: Whether the linear layer has one.
        activation: One of `ACTIVATIONS`.
    """

    kind: str
    inputs: int = 0
    outputs: int = 0
    bias: bool = True
    activation: str = "Identity"

    def build(self) -> nn.Module:
        if self.kind == "normalize":
            return _Normalize()
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"Unknown activation {self.activation!r}")
        linear = nn.Linear(self.inputs, self.outputs, self.bias)
        return nn.Sequential(OrderedDict(linear=linear, activation=getattr(nn, self.activation)()))


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return normalize(vectors, dim=1)
