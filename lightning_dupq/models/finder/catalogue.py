"""A forum as the finder sees it, and the features of a query against each of its posts."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lightning_dupq.corpus import Question
from lightning_dupq.models.finder.similarities import Rows, similarity_of

VIEWS = ("encoder", "words", "characters", "title_body", "order")
_MIN_ORDERED_POSTS = 200
_BURSTINESS_RANGE = (0.1, 0.6)  # what the fusion was learned on; a line is no guide beyond it
_BURSTINESS_QUERIES, _BURSTINESS_NEIGHBOURS = 1000, 3


class Catalogue:
    """Posts in posting order, with their rows in each text view.

    `burstiness` is None where posting order says nothing, which drops that view.
    """

    def __init__(
        self, posts: Sequence[Question], rows: Mapping[str, Rows], burstiness: float | None = None
    ) -> None:
        self.posts, self.burstiness = posts, burstiness
        self.similarities = {view: similarity_of(matrix) for view, matrix in rows.items()}

    @property
    def views(self) -> list[str]:
        return [*self.similarities, *["order"] * (self.burstiness is not None)]

    def take(self, positions: Sequence[int]) -> dict[str, Rows]:
        return {view: similarity.take(positions) for view, similarity in self.similarities.items()}

    def features(
        self, queries: Mapping[str, Rows], positions: Sequence[int]
    ) -> Iterator[tuple[str, np.ndarray]]:
        """("view" or "view.part", [queries, posts]). A new post's position is `len(posts)`."""
        for view, similarity in self.similarities.items():
            yield view, similarity(queries[view])
        if self.burstiness is None:
            return
        own = np.maximum(np.array(positions, np.float32), 1)[:, None]
        others = np.arange(len(self.posts), dtype=np.float32)
        later = others > own
        # Both are logs of a share of the posts so far. The floors spare the very first post,
        # and the one just before the query, an advantage that no text could make up for.
        gap = np.log(np.minimum(np.abs(own - others) / own, 1) + 1e-3)
        age = np.log(np.minimum(others / own, 1) + 1e-2)
        yield "order.gap", gap
        yield "order.gap_if_bursty", gap * self.burstiness
        yield "order.age", age
        yield "order.age_if_bursty", age * self.burstiness
        yield "order.later", later.astype(np.float32)

    def measure_burstiness(self) -> float | None:
        """How much nearer in time a post's most similar earlier posts are than chance has it.

        Near 0 in a Q&A forum, whose topics last. Near 0.5 in a tracker, where one release brings
        many reports of one bug.
        """
        count, dates = len(self.posts), [post.date for post in self.posts if post.date]
        if count < _MIN_ORDERED_POSTS or len(dates) < count / 2 or len(set(dates)) < 2:
            return None
        similarity, gaps = self.similarities["encoder"], []
        sample = np.linspace(count // 2, count - 1, min(_BURSTINESS_QUERIES, count // 2)).astype(
            int
        )
        for positions in np.array_split(sample, 20):
            for own, row in zip(
                positions, similarity(similarity.take(positions.tolist())), strict=True
            ):
                nearest = np.argpartition(-row[:own], _BURSTINESS_NEIGHBOURS)
                gaps.append((own - nearest[:_BURSTINESS_NEIGHBOURS]) / own)
        # -log of a uniform share has mean 1.
        return float(np.clip(-np.log(gaps).mean() - 1, *_BURSTINESS_RANGE))
