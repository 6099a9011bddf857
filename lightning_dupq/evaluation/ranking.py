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

    def scorer(self, task: RankingTask) -> Scorer: ...


@dataclass(frozen=True)
class Evaluation:
    """Per-query figures, and each query's best candidates; -inf scores pad short lists."""

    task: RankingTask
    per_query: dict[str, np.ndarray]
    top_candidates: np.ndarray
    top_scores: np.ndarray

    @property
    def answerable(self) -> np.ndarray:
        return np.array([len(columns) > 0 for columns in self.task.relevant], dtype=bool)

    @property
    def metrics(self) -> dict[str, float]:
        if not self.answerable.any():
            return {}
        return {name: float(np.nanmean(values)) for name, values in self.per_query.items()}


def evaluate(ranker: Ranker, task: RankingTask, depth: int = RUN_DEPTH) -> Evaluation:
    """Score `task`, keeping the top `depth` per query. Under DDP, call it on every rank."""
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
    for top in tops if world > 1 else ():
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
