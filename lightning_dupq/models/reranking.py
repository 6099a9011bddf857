"""Ranking with a model that needs one forward pass per candidate."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_dupq.corpus import Question, RankingTask
from lightning_dupq.evaluation import Ranker, Scorer
from lightning_dupq.nn.encoders.base import Pairs

PairScorer = Callable[[Pairs], Tensor]
_PAIRS_AT_ONCE = 512


def rerank(
    scores: np.ndarray,
    query: Question,
    candidates: Sequence[Question],
    score_pairs: PairScorer,
    depth: int | None,
) -> np.ndarray:
    """Rescore the top `depth` finite `scores`, or all. The rest keep their order, below them."""
    top = np.argsort(-scores, kind="stable")[:depth]
    top = top[scores[top] > -np.inf]
    if not len(top):
        return scores
    chunks = np.array_split(top, -(-len(top) // _PAIRS_AT_ONCE))
    new = torch.cat([score_pairs([(query, candidates[i]) for i in chunk]) for chunk in chunks])
    reranked = scores - scores.max() + new.min().item() - 1
    reranked[top] = new.cpu().numpy()
    return reranked


def reranking_scorer(
    task: RankingTask, first_stage: Ranker, score_pairs: PairScorer, depth: int | None
) -> Scorer:
    first_scores = first_stage.scorer(task)

    def score(rows: Sequence[int]) -> Tensor:
        block = np.where(task.allowed(rows), first_scores(rows).cpu().numpy(), -np.inf)
        lines = [
            rerank(line, task.queries[row], task.candidates, score_pairs, depth)
            for line, row in zip(block, rows, strict=True)
        ]
        return torch.from_numpy(np.stack(lines))

    return score
