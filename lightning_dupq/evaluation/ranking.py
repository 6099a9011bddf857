"""Run a ranker over a task, block by block, so that memory does not grow with the queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, distributed

from lightning_dupq.corpus import RankingTask
from lightning_dupq.evaluation.metrics import METRICS, RankingMetrics
from lightning_dupq.nn.distributed import collective_device, rank_and_world
from lightning_dupq.progress import progress

RUN_DEPTH = 1000
_BLOCK_QUERIES = 64

# Positions of queries in the task -> [those queries, all candidates]. Higher is more similar.
Scorer = Callable[[Sequence[int]], Tensor]


class Ranker(Protocol):
    """What a model needs in order to be evaluated."""

    def scorer(self, task: RankingTask) -> Scorer:
        """A function from positions of queries in `task` to their scores for all candidates."""
        ...


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found.

    Attributes:
        task: The task that was ranked.
        per_query: By metric, each query's figure; NaN for a query with nothing relevant.
        top_candidates: [queries, depth]: positions of the best candidates.
        top_scores: Their scores; -inf pads a short list.
    """

    task: RankingTask
    per_query: dict[str, np.ndarray]
    top_candidates: np.ndarray
    top_scores: np.ndarray

    @property
    def answerable(self) -> np.ndarray:
        """Which queries have a relevant candidate."""
        return np.array([len(columns) > 0 for columns in self.task.relevant], dtype=bool)

    @property
    def metrics(self) -> dict[str, float]:
        """The means over the answerable queries."""
        if not self.answerable.any():
            return {}
        return {name: float(np.nanmean(values)) for name, values in self.per_query.items()}


def evaluate(ranker: Ranker, task: RankingTask, depth: int = RUN_DEPTH) -> Evaluation:
    """Rank the candidates of every query, and score that. Under DDP, call it on every rank.

    Args:
        ranker: A model, or anything with `scorer(task)`.
        task: The queries, the candidates and which are relevant.
        depth: How many candidates to keep per query. The metrics count all of them regardless.
    """
    count, depth = len(task.queries), max(1, min(depth, len(task.candidates)))
    rank, world = rank_and_world()
    device = collective_device()
    metric = RankingMetrics(count).to(device)
    top_candidates = torch.zeros(count, depth, dtype=torch.int64)
    top_scores = torch.zeros(count, depth)
    if not count:
        empty = dict.fromkeys(METRICS, np.zeros(0))
        return Evaluation(task, empty, top_candidates.numpy(), top_scores.numpy())
    # Ranks take whole blocks, so each score is computed exactly as a single process would.
    size = min(_BLOCK_QUERIES, -(-count // 16))
    with torch.no_grad():
        score = ranker.scorer(task)
        for start in progress(range(0, count, size)[rank::world], f"Ranking {task.name}"):
            rows = list(range(start, min(start + size, count)))
            forbidden = torch.from_numpy(~task.allowed(rows))
            scores = score(rows).float().cpu().masked_fill(forbidden, -torch.inf)
            relevant = [task.relevant[row] for row in rows]
            metric.update(scores, relevant, rows)
            top_candidates[rows] = _best_columns(scores.numpy(), relevant, depth)
            top_scores[rows] = scores.gather(1, top_candidates[rows])
    tops = [top.to(device) for top in (top_candidates, top_scores)]
    if world > 1:
        for top in tops:
            distributed.all_reduce(top)
    return Evaluation(task, metric.per_query(), *(top.cpu().numpy() for top in tops))


def _best_columns(scores: np.ndarray, relevant: Sequence[Sequence[int]], depth: int) -> Tensor:
    """The top columns in the order that the metrics assume: relevant ones last among equals."""
    best = np.empty((len(scores), depth), np.int64)
    for line, (row, columns) in enumerate(zip(scores, relevant, strict=True)):
        floor = np.partition(row, -depth)[-depth]
        tied = np.flatnonzero(row == floor)[: depth + len(columns)]
        contenders = np.concatenate([np.flatnonzero(row > floor), tied])
        best[line] = contenders[np.lexsort((np.isin(contenders, columns), -row[contenders]))][
            :depth
        ]
    return torch.from_numpy(best)


def mean_metrics(evaluations: Sequence[Evaluation]) -> dict[str, float]:
    """The macro-average over the tasks that have something to score."""
    scored = [metrics for evaluation in evaluations if (metrics := evaluation.metrics)]
    return {name: float(np.mean([m[name] for m in scored])) for name in METRICS if scored}
