"""A forum as the finder sees it, and the features of a query against each of its posts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from lightning_dupq.corpus import Question
from lightning_dupq.models.finder import chronology
from lightning_dupq.models.finder.similarities import DenseSimilarity, Rows, similarity_of, stacked

TEXT_VIEWS = ("encoder", "words", "characters", "title_body")
VIEWS = (*TEXT_VIEWS, "novelty", "order")


def view_of(feature: str) -> str:
    return feature.partition(".")[0]


class Catalogue:
    """Posts in posting order, with their rows in each text view.

    Without `crowding` the view `novelty` drops out, and without `burstiness` the view `order`.
    """

    def __init__(
        self,
        posts: Sequence[Question],
        rows: Mapping[str, Rows],
        crowding: np.ndarray | None = None,
        burstiness: float | None = None,
    ) -> None:
        self.posts, self.crowding, self.burstiness = posts, crowding, burstiness
        self.similarities = {view: similarity_of(matrix) for view, matrix in rows.items()}

    @property
    def views(self) -> list[str]:
        measured = {"novelty": self.crowding, "order": self.burstiness}
        return [*self.similarities, *(view for view in measured if measured[view] is not None)]

    @property
    def _encoder(self) -> DenseSimilarity:
        return cast(DenseSimilarity, self.similarities["encoder"])

    def measure_chronology(self) -> None:
        if dated := chronology.is_dated(self.posts):
            self.burstiness = chronology.measure_burstiness(self._encoder)
        if dated or chronology.is_numbered(self.posts):
            self.crowding = chronology.measure_crowding(self._encoder, np.arange(len(self.posts)))

    def merged(
        self, posts: Sequence[Question], new_rows: Mapping[str, Rows], sources: np.ndarray
    ) -> "Catalogue":
        """A catalogue of `posts`. Each has its row at `sources`, in our rows and then the new."""
        rows = {v: stacked(s.rows, new_rows[v], sources) for v, s in self.similarities.items()}
        merged = Catalogue(posts, rows, burstiness=self.burstiness)
        if self.crowding is not None:
            merged.crowding = self.crowding.take(sources, mode="clip")
            if len(new := np.flatnonzero(sources >= len(self.posts))):
                merged.crowding[new] = chronology.measure_crowding(merged._encoder, new)
        return merged

    def take(self, positions: Sequence[int]) -> dict[str, Rows]:
        return {view: similarity.take(positions) for view, similarity in self.similarities.items()}

    def features(
        self, queries: Mapping[str, Rows], positions: Sequence[int], views: Collection[str] = VIEWS
    ) -> Iterator[tuple[str, np.ndarray]]:
        """("view" or "view.part", [queries, posts]). A new post's position is `len(posts)`."""
        for view, similarity in self.similarities.items():
            if view in views:
                yield view, similarity(queries[view])
        if self.crowding is not None and "novelty" in views:
            novelty = self.crowding.mean() - self.crowding
            yield "novelty", np.broadcast_to(novelty, (len(positions), len(self.posts)))
        if self.burstiness is not None and "order" in views:
            yield from chronology.order_features(positions, len(self.posts), self.burstiness)

    def scores(
        self, queries: Mapping[str, Rows], positions: Sequence[int], weights: Mapping[str, float]
    ) -> np.ndarray:
        """[queries, posts]: the weighted sum of the features that have a weight."""
        scores = np.zeros((len(positions), len(self.posts)), np.float32)
        for name, values in self.features(queries, positions, set(map(view_of, weights))):
            scores += weights.get(name, 0) * values
        return scores

    def best_scores(
        self, query: Mapping[str, Rows], weights: Mapping[str, float], count: int
    ) -> np.ndarray:
        """A new post's `scores` for the `count` posts that lead at a glance; -inf for the rest."""
        dense = {
            view: similarity
            for view, similarity in self.similarities.items()
            if isinstance(similarity, DenseSimilarity) and view in weights
        }
        cheap = {name: weight for name, weight in weights.items() if name not in dense}
        (partial,) = self.scores(query, [len(self.posts)], cheap)
        # The encoder stands in for every dense view.
        glance = partial + sum(weights[v] for v in dense) * self._encoder.roughly(query["encoder"])
        best = np.argpartition(glance, -count)[-count:]
        scores = np.full((1, len(self.posts)), -np.inf, np.float32)
        scores[:, best] = partial[best] + sum(
            weights[view] * similarity(query[view], best) for view, similarity in dense.items()
        )
        return scores
