"""Exact ranking metrics with one row of state per query.

torchmetrics' own retrieval classes keep every score, and treat a relevant item that scores zero
or less as irrelevant.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_dupq.errors import DupqError

METRICS = ("map", "mrr", "p@1", "ndcg@10", "recall@10")
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class RankingMetrics(Metric):
    """MAP, MRR, P@1, nDCG@10 and recall@10 over the queries that have a relevant candidate.

    A relevant candidate loses every tie. One that scores minus infinity was not ranked, and
    counts as a miss. A query that several ranks report counts once.

    Args:
        queries: How many queries the task has.
    """

    full_state_update = False
    sums: Tensor
    reports: Tensor

    def __init__(self, queries: int) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(queries, len(METRICS), dtype=torch.float64), "sum")
        self.add_state("reports", torch.zeros(queries, dtype=torch.float64), "sum")

    def update(
        self, scores: Tensor, relevant: Sequence[Sequence[int]], rows: Sequence[int]
    ) -> None:
        """Add a block of queries.

        Args:
            scores: [rows, candidates].
            relevant: Each row's relevant columns.
            rows: Each row's position among the task's queries.
        """
        figures = np.zeros((len(rows), len(METRICS)))
        block = scores.detach().float().cpu().numpy()
        if block.size and np.isnan(block.max()):
            raise DupqError(
                "The model gave NaN scores. If it was trained, lower the learning rate."
            )
        for line, (row_scores, columns) in enumerate(zip(block, relevant, strict=True)):
            if unique := sorted(set(columns)):
                figures[line] = _figures(_ranks(row_scores, unique), len(unique))
        self.sums[list(rows)] += torch.from_numpy(figures).to(self.sums)
        self.reports[list(rows)] += torch.tensor([len(c) > 0 for c in relevant]).to(self.reports)

    def per_query(self) -> dict[str, np.ndarray]:
        """Each metric for each query, over all ranks; NaN for a query with nothing relevant."""
        with self.sync_context(should_sync=not self._is_synced, should_unsync=not self._is_synced):
            table = (self.sums / self.reports[:, None]).cpu().numpy()
        return dict(zip(METRICS, table.T, strict=True))

    def compute(self) -> dict[str, Tensor]:
        return {name: torch.tensor(values).nanmean() for name, values in self.per_query().items()}


def _ranks(scores: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """The ascending ranks of the relevant candidates, by counting: no sort of the whole row."""
    relevant = np.sort(scores[columns])[::-1]
    relevant = relevant[relevant > -np.inf]
    wrong_above = [
        np.count_nonzero(scores >= score) - np.count_nonzero(relevant >= score)
        for score in relevant
    ]
    return np.arange(1, len(relevant) + 1) + np.array(wrong_above, dtype=int)


def _figures(ranks: np.ndarray, relevant: int) -> list[float]:
    if not len(ranks):
        return [0.0] * len(METRICS)
    top = ranks[ranks <= len(_DISCOUNTS)]
    return [
        (np.arange(1, len(ranks) + 1) / ranks).sum() / relevant,
        1 / ranks[0],
        float(ranks[0] == 1),
        _DISCOUNTS[top - 1].sum() / _DISCOUNTS[:relevant].sum(),
        len(top) / relevant,
    ]
