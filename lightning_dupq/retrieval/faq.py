"""The ranker of an index that is a FAQ."""

from dataclasses import dataclass

import numpy as np

from lightning_dupq.retrieval.fusion import Fusion
from lightning_dupq.retrieval.ranker import Ranker, Result
from lightning_dupq.retrieval.views.base import Queries

COSINE_ALONE = Fusion([], "", [{"without": [], "weights": {"encoder": 1}}])


@dataclass(frozen=True, eq=False)
class FaqRanker(Ranker):
    """Ranks by a triggering checkpoint's cosine, and declines below its threshold, `answers_from`.

    Its catalogue has only a `CosineView`, and its fusion is `COSINE_ALONE`.
    """

    answers_from: float = 0.0

    @property
    def threshold(self) -> float:
        return self.answers_from

    def search(
        self, query: Queries, k: int, competing: np.ndarray, wanted: np.ndarray | None = None
    ) -> list[Result]:
        results = super().search(query, k, competing, wanted)
        return [result for result in results if result.score >= self.threshold]
