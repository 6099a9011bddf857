"""The view `length`."""

import numpy as np

from lightning_dupq.retrieval.views.base import Batch, Features, RecordView, Shortlist

_TYPICAL_CHARS, _MAX_CHARS = 400, 4000


class LengthView(RecordView):
    """How much each body says. Two short posts agree by chance more easily than two long ones."""

    name = "length"
    dtype = np.dtype("<f4")

    def represent(self, batch: Batch) -> np.ndarray:
        sizes = np.array([len(post.body) for post in batch.posts])
        logs = np.log(sizes.clip(20, _MAX_CHARS) / _TYPICAL_CHARS)
        return np.where(sizes > 0, logs, 0).astype(self.dtype)

    def features(self, shortlist: Shortlist) -> Features:
        own, others = shortlist.queries.rows[self.name][:, None], self.rows[shortlist.rows]
        return {"length.post": others, "length.query": own, "length.apart": np.abs(own - others)}
