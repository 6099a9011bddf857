"""Scores in float32, whatever the training precision: half precision makes false ties."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def dot(queries: Tensor, candidates: Tensor) -> Tensor:
    with torch.autocast(queries.device.type, enabled=False):
        return queries.float() @ candidates.float().T


def cosine(queries: Tensor, candidates: Tensor) -> Tensor:
    """[queries, candidates]"""
    return dot(normalize(queries.float(), dim=1), normalize(candidates.float(), dim=1))
