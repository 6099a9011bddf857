"""The view `author`."""

import numpy as np

from lightning_dupq.retrieval.groups import Groups
from lightning_dupq.retrieval.timeline import Tally, Timeline
from lightning_dupq.retrieval.views.base import Batch, Features, RecordView, Shortlist, hashed


class AuthorView(RecordView):
    """Who filed the two posts.

    Similar posts by one author on one day are usually sibling tasks, and regular contributors
    know the tracker, so they file few duplicates.
    """

    name = "author"
    dtype = np.dtype("<i4")
    _counted: tuple[Timeline, Tally] | None = None

    def has_data(self, timeline: Timeline, groups: Groups) -> bool:
        return bool(self.rows[timeline.live].any())

    def represent(self, batch: Batch) -> np.ndarray:
        return np.array([hashed(post.author) for post in batch.posts], self.dtype)

    def features(self, shortlist: Shortlist) -> Features:
        queries, others = shortlist.queries, self.rows[shortlist.rows]
        own = queries.rows[self.name][:, None]
        same = (own > 0) & (others == own)
        days_apart = np.abs(queries.moment - shortlist.timeline.entries["date"][shortlist.rows])
        posts = self._posts_by_author(shortlist.timeline)
        return {
            "author.same": same,
            "author.same_day": same & (days_apart < 1),
            "author.same_text": same * np.maximum(shortlist.text - 0.8, 0),
            "author.posts": np.log1p(posts.count(others, queries.position)),
            # 0 for a typical author, so that it also stands for an unknown one.
            "author.query_posts": (own > 0) * (np.log1p(posts.count(own, queries.position)) - 1),
        }

    def _posts_by_author(self, timeline: Timeline) -> Tally:
        counted = self._counted
        if counted is None or counted[0] is not timeline:
            rows = timeline.order[self.rows[timeline.order] > 0]
            self._counted = counted = timeline, Tally(self.rows[rows], timeline.positions[rows])
        return counted[1]
