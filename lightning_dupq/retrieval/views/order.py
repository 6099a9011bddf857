"""The view `order`."""

from typing import Self

import numpy as np

from lightning_dupq.retrieval.arrays import Arrays
from lightning_dupq.retrieval.views.base import Candidates, Features, RecordView


def log_gap(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The log of the distance between two positions, as a share of the posts so far.

    The floor keeps the post just before the query from an advantage that no text could outweigh.
    """
    return np.log(np.minimum(np.abs(own - others) / np.maximum(own, 1), 1) + np.float32(1e-3))


class OrderView(RecordView):
    """How recent and how early a candidate is, and whether it came after the query.

    `burstiness` is near 0 in a Q&A forum, whose topics last and whose originals are old. It is
    near 0.5 in a tracker, where one release brings many reports of one bug.
    """

    name = "order"
    burstiness: np.float32

    @classmethod
    def of(cls, burstiness: float) -> Self:
        return cls()._with(burstiness=np.float32(burstiness))

    def features(self, candidates: Candidates) -> Features:
        own = np.maximum(candidates.queries.position, 1)
        others = candidates.timeline.positions[candidates.rows].astype(np.float32)
        later, gap = others > own, log_gap(own, others)
        age = np.log(np.minimum(others / own, 1) + np.float32(1e-2))
        features = {}
        if later.any():
            features["order.later"] = later.astype(np.float32)
            features["order.later_if_bursty"] = later * self.burstiness
            features["order.later_gap"] = gap * later
            gap[later] = 0
        return features | {
            "order.gap": gap,
            "order.gap_if_bursty": gap * self.burstiness,
            "order.age": age,
            "order.age_if_bursty": age * self.burstiness,
        }

    def arrays(self) -> Arrays:
        return {**super().arrays(), "burstiness": np.array([self.burstiness])}

    @classmethod
    def load(cls, arrays: Arrays) -> Self:
        return super().load(arrays)._with(burstiness=arrays["burstiness"][0])
