"""The fitted finder: filter, shortlist, features, score, probability."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lightning_dupq.retrieval.catalogue import Catalogue
from lightning_dupq.retrieval.encoders.base import Reranker
from lightning_dupq.retrieval.fusion import Fusion, SecondStage
from lightning_dupq.retrieval.groups import Groups, best_by_key
from lightning_dupq.retrieval.probability import probabilities
from lightning_dupq.retrieval.views import FIRST_STAGE_VIEWS
from lightning_dupq.retrieval.views.base import (
    Candidates,
    Features,
    Queries,
    RecordView,
    Shortlist,
    TextView,
)

SHORTLIST = 120
RERANK_DEPTH = 20
_CONTEXT = 10
_ESTIMATED_FROM = 4000  # posts; a smaller catalogue is scored exactly
_EVERY_POST = slice(None)


class Result(NamedTuple):
    """A post, or a group of linked posts shown as the one at `row`."""

    row: int
    score: float
    probability: float | None


@dataclass(frozen=True)
class Scored:
    """Shortlists with their scores. Every array begins with [queries, candidates].

    Attributes:
        rows: The candidates.
        labels: Their groups.
        scores: -inf for those that do not compete.
        probabilities: That of each one's group, or None without a second stage.
        names: The features in the last axis of `table`.
    """

    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None
    names: tuple[str, ...]
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Ranker:
    """It never changes: `dataclasses.replace` gives one with other posts, links or weights.

    Attributes:
        catalogue: The posts.
        groups: The links between them.
        fusion: The weights that it was built with.
        learned: Those of the second stage after learning from its own links, if it has.
        without: Views that are left out, though the catalogue may hold them.
        reranker: A MAN checkpoint, for whoever has the texts to apply to the best matches.
    """

    catalogue: Catalogue
    groups: Groups
    fusion: Fusion
    learned: SecondStage | None = None
    without: tuple[str, ...] = ()
    reranker: Reranker | None = None

    @property
    def threshold(self) -> float | None:
        return None

    @property
    def second_stage(self) -> SecondStage | None:
        return self.learned or self.fusion.second_stage

    @property
    def views(self) -> list[str]:
        """The names of those that have something to read."""
        timeline = self.catalogue.timeline
        return [n for n, view in self._views.items() if view.has_data(timeline, self.groups)]

    @cached_property
    def _views(self) -> dict[str, Any]:
        return {n: view for n, view in self.catalogue.views.items() if n not in self.without}

    @cached_property
    def text_views(self) -> dict[str, TextView]:
        return {name: view for name, view in self._views.items() if isinstance(view, TextView)}

    @cached_property
    def weights(self) -> Mapping[str, float]:
        """Of the first stage."""
        return self.fusion.weights([name for name in self._views if name in FIRST_STAGE_VIEWS])

    @cached_property
    def _background(self) -> float:
        """The text score of unrelated posts. The second stage was learned where that is 0."""
        views = self.text_views.items()
        return min(sum(self.weights.get(n, 0) * view.background for n, view in views), 0.8)

    def first_stage(self, queries: Queries) -> np.ndarray:
        """[queries, all rows]: the exact scores of the views that read no label."""
        text = {name: view.similarity(queries.rows[name]) for name, view in self.text_views.items()}
        return self._sum(text | self.first_features(queries, _EVERY_POST), queries)

    def first_features(self, queries: Queries, rows: Any) -> Features:
        """Of the first stage's views other than the text views."""
        candidates = Candidates(queries, rows, self.catalogue.timeline)
        return self._features(candidates, first_stage=True)

    def _other_scores(self, query: Queries) -> np.ndarray:
        """The sum of `first_features`. They depend on the position alone, which new posts share."""
        if query.position.item() == len(self.catalogue):
            return self._other_scores_of_new_posts
        return self._sum(self.first_features(query, _EVERY_POST), query)

    @cached_property
    def _other_scores_of_new_posts(self) -> np.ndarray:
        query = Queries({}, np.array([[len(self.catalogue)]], np.float32), np.array([[np.nan]]))
        return self._sum(self.first_features(query, _EVERY_POST), query)

    def _features(self, candidates: Candidates, first_stage: bool) -> Features:
        features: Features = {}
        for name, view in self._views.items():
            if isinstance(view, RecordView) and (name in FIRST_STAGE_VIEWS) == first_stage:
                features |= view.features(candidates)
        return features

    def _sum(self, features: Features, queries: Queries, width: int | None = None) -> np.ndarray:
        shape = len(queries.position), self.catalogue.size if width is None else width
        total = np.zeros(shape, np.float32)
        for name, values in features.items():
            if weight := self.weights.get(name):
                total += np.float32(weight) * values
        return total

    def rank(
        self,
        query: Queries,
        competing: np.ndarray,
        wanted: np.ndarray | None = None,
        context: np.ndarray | None = None,
        size: int = SHORTLIST,
    ) -> Scored:
        """One query's shortlist. The masks are by row.

        Args:
            query: A single query.
            competing: The posts that could be its original.
            wanted: Those of them that pass the user's filters. The best of the others are
                scored too, so that a filter does not change a probability.
            context: Posts that cannot be a match, but may show that the query is in a series.
            size: How many posts each mask adds to the shortlist.
        """
        estimated = self.catalogue.size >= _ESTIMATED_FROM
        views = self.text_views
        text = {
            name: view.estimate(query.rows[name])
            if estimated
            else view.similarity(query.rows[name])[0]
            for name, view in views.items()
        }
        (others,) = self._other_scores(query)
        scores = self._sum(text, query)[0] + others

        def exact(rows: np.ndarray) -> Features:
            return {n: view.refine(query.rows[n], rows, text[n]) for n, view in views.items()}

        def best(mask: np.ndarray, count: int) -> np.ndarray:
            if not estimated:
                return _top(scores, np.flatnonzero(mask), count)
            # Estimates are rough, so several times as many posts are scored exactly.
            rows = _top(scores, np.flatnonzero(mask), 5 * count + len(scores) // 200)
            refined = self._sum(exact(rows), query, len(rows))[0] + others[rows]
            return rows[_top(refined, np.arange(len(rows)), count)]

        masks = [(competing, size), (wanted, size), (context, _CONTEXT)]
        rows = np.concatenate([best(mask, count) for mask, count in masks if mask is not None])
        # An original may share few words with the query, and be found through a duplicate.
        originals = np.concatenate([self.groups.parent[rows], self.groups.original[rows]])
        rows = np.unique(np.concatenate([rows, originals[competing[originals]]]))
        return self.score(query, rows[None], competing[rows][None], exact(rows))

    def score(
        self, queries: Queries, rows: np.ndarray, competing: np.ndarray, text: Features
    ) -> Scored:
        """Shortlists `rows` [queries, candidates], given the text views' exact features."""
        features = text | self.first_features(queries, rows)
        first = self._sum(features, queries, rows.shape[1])
        labels, second = self.groups.label[rows], self.second_stage
        if second is None or not rows.size:
            scores = np.where(competing, first, -np.inf)
            return Scored(rows, labels, scores, None, (), np.zeros((*rows.shape, 0), np.float32))
        raw_text = self._sum(text, queries, rows.shape[1])
        mean_text = (raw_text - self._background) / (1 - self._background)
        first += mean_text - raw_text
        timeline, views = self.catalogue.timeline, self.catalogue.views
        shortlist = Shortlist(queries, rows, timeline, views, self.groups, mean_text, competing)
        features |= self._features(shortlist, first_stage=False)
        features |= {"first_stage": first, "text": mean_text}
        names, table = tuple(features), np.empty((*rows.shape, len(features)), np.float32)
        for column, values in enumerate(features.values()):
            table[..., column] = values
        logits = np.where(competing, table @ second.ranking.vector(names), -np.inf)
        chances = probabilities(second.calibration, names, table, logits, labels)
        # On the scale of the first stage, so that a score still reads like a cosine.
        scale = max(float(second.ranking.vector(["first_stage", "text"]).sum()), 1)
        return Scored(rows, labels, logits / scale, chances, names, table)

    def results(self, scored: Scored, wanted: np.ndarray) -> list[Result]:
        """For one query, a result for each group with a `wanted` post, best first."""
        (rows,), (labels,), (scores,) = scored.rows, scored.labels, scored.scores
        (group_scores,) = best_by_key(scored.labels, scored.scores)
        order = np.lexsort((self.catalogue.timeline.positions[rows], -scores, -group_scores))
        order = order[wanted[rows[order]] & np.isfinite(scores[order])]
        columns = order[np.sort(np.unique(labels[order], return_index=True)[1])]
        originals = self.groups.original[rows[columns]]
        shown = np.where(wanted[originals], originals, rows[columns]).tolist()
        chances = scored.probabilities
        listed = [None] * len(shown) if chances is None else chances[0, columns].tolist()
        return list(map(Result, shown, group_scores[columns].tolist(), listed))

    def search(
        self, query: Queries, k: int, competing: np.ndarray, wanted: np.ndarray | None = None
    ) -> list[Result]:
        """The best `k` results. The masks are as in `rank`."""
        shown = competing if wanted is None else wanted
        size = max(SHORTLIST, 2 * k)
        while True:
            results = self.results(self.rank(query, competing, wanted, size=size), shown)
            if len(results) >= k or size >= np.count_nonzero(shown):
                return results[:k]
            size *= 4  # a large group filled the shortlist


def _top(scores: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """The `count` of `among` with the highest scores, in no order."""
    if len(among) <= count:
        return among
    values = scores[among]
    # Finding the cut-off is several times quicker than partitioning the positions.
    above = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return among[above[np.argsort(-values[above], kind="stable")[:count]]]
