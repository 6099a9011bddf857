"""The view `component`."""

from typing import Self

import numpy as np

from lightning_dupq.retrieval.groups import Groups
from lightning_dupq.retrieval.timeline import Timeline
from lightning_dupq.retrieval.views.base import Batch, Features, RecordView, Shortlist, hashed


class ComponentView(RecordView):
    """Whether two posts were filed under one component. A rare one says more."""

    name = "component"
    dtype = np.dtype("<i4")
    counts: dict[int, int]
    total: int

    def has_data(self, timeline: Timeline, groups: Groups) -> bool:
        return bool(self.rows[timeline.live].any())

    def represent(self, batch: Batch) -> np.ndarray:
        return np.array([hashed(post.component) for post in batch.posts], self.dtype)

    def measured(self, live: np.ndarray) -> Self:
        values, counts = np.unique(self.rows[live], return_counts=True)
        counted = dict(zip(values.tolist(), counts.tolist(), strict=True))
        return self._with(counts=counted, total=int(live.sum()))

    def features(self, shortlist: Shortlist) -> Features:
        own = shortlist.queries.rows[self.name]
        counts = np.array([self.counts.get(value, 0) for value in own.tolist()])[:, None]
        rarity = np.log((self.total + 10) / (counts + 10))
        others = self.rows[shortlist.rows]
        known = (own[:, None] > 0) & (others > 0)
        same = known & (others == own[:, None])
        return {"component.same": same * rarity, "component.other": known & ~same}
