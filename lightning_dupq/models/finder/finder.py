"""Fit the views to a forum, and score queries with their fusion."""

import copy
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_dupq import MINILM
from lightning_dupq.corpus import Forum, Question, RankingTask
from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation import Scorer
from lightning_dupq.models.finder import title_body
from lightning_dupq.models.finder.catalogue import VIEWS, Catalogue
from lightning_dupq.models.finder.fusion import SHIPPED, Examples, Fusion
from lightning_dupq.models.finder.networks import Networks
from lightning_dupq.models.finder.similarities import Rows, character_counts, word_counts
from lightning_dupq.models.reranking import rerank
from lightning_dupq.nn.encoders import Transformer
from lightning_dupq.nn.encoders.encoding import cached_vectors
from lightning_dupq.nn.encoders.int8 import Int8, require_onnx_runtime

log = logging.getLogger(__name__)

RERANK_DEPTH = 20
_SHORTLIST = 1000


class Finder:
    """Ranks a forum's posts without its labels. See docs/dupq.md for the views.

    `model` is a Hugging Face encoder or one of our checkpoints. `without` leaves views out.
    A triggering checkpoint ranks by its own cosine alone, which its threshold was chosen for.
    """

    def __init__(
        self,
        model: str | Path | Networks = MINILM,
        *,
        fast: bool = False,
        tune: bool = False,
        fusion: str | Path | Fusion | None = None,
        without: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        if unknown := sorted(set(without) - set(VIEWS)):
            raise DupqError(f"Unknown view {unknown[0]!r}. The views are {', '.join(VIEWS)}.")
        if fast:
            require_onnx_runtime()
        self.fusion = fusion if isinstance(fusion, Fusion) else Fusion.load(fusion or SHIPPED)
        self.fusion_file = str(fusion) if isinstance(fusion, str | Path) else None
        self.networks = model if isinstance(model, Networks) else Networks.named(model)
        self.name = "stored" if isinstance(model, Networks) else str(model)
        self.fast, self.tune, self.without, self.seed = fast, tune, list(without), seed
        if (fast or tune) and not isinstance(self.networks.encoder, Transformer):
            raise DupqError("--fast and --tune are for Transformer encoders. Leave them out.")
        if tune and self.networks.threshold is not None:
            raise DupqError("Tuning would undo this checkpoint's threshold. Leave out --tune.")
        if self.fusion_file and self.fusion.encoder != self.name:
            log.warning("%s was learned with %s, not %s.", fusion, self.fusion.encoder, self.name)
        self._untuned = self.networks.encoder
        self._views_used: list[str] = []

    def fit(
        self, posts: Sequence[Question], vectors: np.ndarray | None = None, cache: bool = False
    ) -> Catalogue:
        """Adapt to these posts, in posting order. `vectors` spares encoding them again."""
        networks = self.networks
        if networks.threshold is None and "title_body" not in self.without:
            networks.title_body = title_body.learn_bag_of_words(posts, self.seed)
        rows = self._cheap_rows(posts)
        if self.tune and vectors is None:
            networks.encoder = self._untuned  # each forum starts afresh
            if isinstance(networks.encoder, Transformer) and "title_body" in rows:
                networks.encoder = copy.deepcopy(networks.encoder)
                title_body.tune(networks.encoder, posts, rows["title_body"], self.seed)
            else:
                log.warning("Not tuning: that needs %d posts with a body.", title_body.MIN_PAIRS)
        rows["encoder"] = self._encode(posts, self.fast, cache) if vectors is None else vectors
        catalogue = Catalogue(posts, rows)
        if networks.threshold is None:
            catalogue.measure_chronology()
        return catalogue

    def represent(self, posts: Sequence[Question], fast: bool = False) -> dict[str, Rows]:
        """Rows for new posts or queries, in every text view."""
        return self._cheap_rows(posts) | {"encoder": self._encode(posts, fast)}

    def _cheap_rows(self, posts: Sequence[Question]) -> dict[str, Rows]:
        if self.networks.threshold is not None:
            return {}
        rows = {"words": word_counts(posts), "characters": character_counts(posts)}
        if self.networks.title_body is not None:
            rows["title_body"] = self.networks.title_body.embed(posts).numpy()
        return rows

    def _encode(self, posts: Sequence[Question], fast: bool, cache: bool = False) -> np.ndarray:
        encoder = self.networks.encoder
        if fast and isinstance(encoder, Transformer) and encoder.device.type == "cpu":
            encoder = Int8(encoder)
        return (cached_vectors(encoder, posts) if cache else encoder.embed(posts)).cpu().numpy()

    def views(self, catalogue: Catalogue) -> list[str]:
        return [view for view in VIEWS if view in catalogue.views and view not in self.without]

    def scores(
        self,
        catalogue: Catalogue,
        queries: Sequence[Question],
        rows: Mapping[str, Rows],
        positions: Sequence[int],
        allowed: np.ndarray,
        only: Collection[str] = VIEWS,
    ) -> np.ndarray:
        """[queries, posts], with -inf where a post is not `allowed`."""
        if self.networks.threshold is not None:
            scores = rows["encoder"] @ catalogue.similarities["encoder"].rows.T
        else:
            views = [view for view in self.views(catalogue) if view in only]
            scores = catalogue.scores(rows, positions, self.fusion.weights(views))
        scores[~allowed] = -np.inf
        return self._reranked(scores, queries, catalogue)

    def search(self, catalogue: Catalogue, query: Question, k: int) -> np.ndarray:
        """A new post's score against each post. Those far below the best `k` may get -inf."""
        rows, count, shortlist = self.represent([query]), len(catalogue.posts), _SHORTLIST + 10 * k
        if count < 40 * shortlist or self.networks.threshold is not None:
            return self.scores(catalogue, [query], rows, [count], np.ones((1, count), bool))[0]
        scores = catalogue.best_scores(rows, self.fusion.weights(self.views(catalogue)), shortlist)
        return self._reranked(scores, [query], catalogue)[0]

    def _reranked(
        self, scores: np.ndarray, queries: Sequence[Question], catalogue: Catalogue
    ) -> np.ndarray:
        if reranker := self.networks.reranker:
            for line, query in zip(scores, queries, strict=True):
                line[:] = rerank(line, query, catalogue.posts, reranker.score_pairs, RERANK_DEPTH)
        return scores

    def scorer(self, task: RankingTask) -> Scorer:
        catalogue = self.fit(task.candidates, cache=True)
        self._views_used = self.views(catalogue)
        count = len(task.candidates)

        def score(rows: Sequence[int]) -> torch.Tensor:
            queries = [task.queries[row] for row in rows]
            own = [task.selves[row] if task.selves else -1 for row in rows]
            if min(own) >= 0:
                represented = catalogue.take(own)
            else:
                represented = self.represent(queries)
                own = [task.limits[row] if task.limits else count for row in rows]
            return torch.from_numpy(
                self.scores(catalogue, queries, represented, own, task.allowed(rows))
            )

        return score

    def examples(self, forum: Forum) -> Examples:
        """What `Fusion.learn` needs from one labelled forum."""
        task = forum.task("all")
        if not task.queries or forum.query_only:
            raise DupqError(f"{forum.name} has no duplicate links between its posts. Leave it out.")
        return Examples.collect(self.fit(task.candidates, cache=True), task)

    def protocol(self) -> dict[str, Any]:
        reranks = self.networks.reranker is not None
        return {
            "model": self.name,
            "fast": self.fast,
            "tune": self.tune,
            "fusion": self.fusion_file,
            "views": self._views_used,
            "fusion_learned_on": self.fusion.learned_on,
            "scored": f"top {RERANK_DEPTH} reranked" if reranks else "all candidates",
        }
