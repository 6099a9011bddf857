"""Texts of like length, batched together so that little is spent on padding."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")


def length_buckets(lengths: Sequence[int], max_tokens: int) -> list[np.ndarray]:
    """Group rows of like length, so that each group holds at most `max_tokens` once padded."""
    order = np.argsort([-length for length in lengths], kind="stable")
    buckets, start = [], 0
    while start < len(order):
        size = max(1, max_tokens // max(1, lengths[order[start]]))
        buckets.append(order[start : start + size])
        start += size
    return buckets


def one_core_each(encode: Callable[[T], Tensor], batches: Sequence[T]) -> list[Tensor]:
    """Without gradients. This beats all cores on each batch, as no core waits for another."""
    threads = torch.get_num_threads()
    dtype, autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def work(batch: T) -> Tensor:
        with torch.no_grad(), torch.autocast("cpu", dtype, autocast):  # threads inherit neither
            return encode(batch)

    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(work, batches))
    finally:
        torch.set_num_threads(threads)


def in_row_order(outputs: Sequence[Tensor], buckets: Sequence[np.ndarray]) -> Tensor:
    return torch.cat(list(outputs))[torch.from_numpy(np.argsort(np.concatenate(buckets)))]


def pad(rows: Sequence[Sequence[int] | np.ndarray], value: int = 0, width: int = 0) -> np.ndarray:
    padded = np.full((len(rows), max(width, *map(len, rows))), value, np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded
