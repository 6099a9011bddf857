"""What a post's place in a forum's history says about its being an original."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lightning_dupq.corpus import Question
from lightning_dupq.models.finder.similarities import DenseSimilarity

_MIN_POSTS = 200
_COUNTED_ID = re.compile(r"(\D*|.*-)\d+")
_BURSTINESS_RANGE = (0.1, 0.6)  # what the fusion was learned on; a line is no guide beyond it
_BURSTINESS_QUERIES, _BURSTINESS_NEIGHBOURS = 1000, 3
_CROWD, _CROWD_BLOCK = 10, 256
_CROWD_WINDOW = 20_000  # keeps the time linear in the posts


def is_dated(posts: Sequence[Question]) -> bool:
    dates = [post.date for post in posts if post.date]
    return len(posts) >= _MIN_POSTS and len(dates) >= len(posts) / 2 and len(set(dates)) > 1


def is_numbered(posts: Sequence[Question]) -> bool:
    """Ids such as 17 or ZF-17 give the order of posting too. Hashes do not."""
    return len(posts) >= _MIN_POSTS and all(_COUNTED_ID.fullmatch(post.id[-99:]) for post in posts)


def order_features(
    positions: Sequence[int], count: int, burstiness: float
) -> Iterator[tuple[str, np.ndarray]]:
    """(name, [queries, count]) for queries at these positions."""
    own = np.maximum(np.array(positions, np.float32), 1)[:, None]
    others = np.arange(count, dtype=np.float32)
    later = others > own
    # Both are logs of a share of the posts so far. The floors spare the very first post,
    # and the one just before the query, an advantage that no text could make up for.
    gap = np.log(np.minimum(np.abs(own - others) / own, 1) + 1e-3)
    age = np.log(np.minimum(others / own, 1) + 1e-2)
    if later.any():
        yield "order.later", later.astype(np.float32)
        yield "order.later_if_bursty", later * np.float32(burstiness)
        yield "order.later_gap", gap * later
        gap[later] = 0
    yield "order.gap", gap
    yield "order.gap_if_bursty", gap * burstiness
    yield "order.age", age
    yield "order.age_if_bursty", age * burstiness


def measure_burstiness(similarity: DenseSimilarity) -> float:
    """How much nearer in time a post's most similar earlier posts are than chance has it.

    Near 0 in a Q&A forum, whose topics last. Near 0.5 in a tracker, where one release brings
    many reports of one bug.
    """
    count = len(similarity.rows)
    sample = np.linspace(count // 2, count - 1, min(_BURSTINESS_QUERIES, count // 2), dtype=int)
    gaps = []
    for positions in np.array_split(sample, 20):
        for own, row in zip(positions, similarity(similarity.rows[positions]), strict=True):
            nearest = np.argpartition(-row[:own], _BURSTINESS_NEIGHBOURS)
            gaps.append((own - nearest[:_BURSTINESS_NEIGHBOURS]) / own)
    # -log of a uniform share has mean 1.
    return float(np.clip(-np.log(gaps).mean() - 1, *_BURSTINESS_RANGE))


def measure_crowding(similarity: DenseSimilarity, positions: np.ndarray) -> np.ndarray:
    """For the posts at these ascending positions, the mean cosine of the nearest earlier ones.

    A post that had many like it is seldom the one that moderators point to.
    """
    crowding = []
    for block in np.split(positions, np.flatnonzero(np.diff(positions // _CROWD_BLOCK)) + 1):
        start, stop = max(0, block[0] - _CROWD_WINDOW), max(block[-1], _CROWD)
        cosines = similarity(similarity.rows[block], slice(start, stop))
        for row, own in zip(cosines, block, strict=True):
            row[: max(0, own - _CROWD_WINDOW - start)] = row[own - start :] = 0
        crowding.append(torch.from_numpy(cosines).topk(_CROWD).values.clamp(min=0).mean(1))
    return torch.cat(crowding).numpy()
