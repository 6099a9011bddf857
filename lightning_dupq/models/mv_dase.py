"""MV-DASE (Poerner & Schütze 2019), reconstructed from summaries of the paper."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import linalg
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from lightning_dupq import MINILM
from lightning_dupq.corpus import Question, RankingTask
from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation import Scorer
from lightning_dupq.models.baselines import Pretrained
from lightning_dupq.nn.similarity import cosine
from lightning_dupq.text.vectors import FastText, VectorSource, rarity_weights
from lightning_dupq.text.words import frequent_words, tokenize


class MVDASE:
    """Generalised CCA of pretrained encoders and a weighted average of in-domain word vectors.

    Args:
        encoders: Hugging Face names or folders, one view each.
        vectors: Where the word vectors come from. None trains fastText on the forum.
        embedding_dim: The size of the word vectors.
        removed_components: How many top principal components leave the word averages.
        dim: The most directions to keep.
        regularization: The share of a view's mean variance that is added to its covariance.
    """

    def __init__(
        self,
        encoders: Sequence[str] = (MINILM,),
        vectors: VectorSource | None = None,
        embedding_dim: int = 100,
        removed_components: int = 3,
        dim: int = 300,
        regularization: float = 0.1,
    ) -> None:
        if not encoders:
            raise DupqError(
                "MV-DASE needs two views or more. Give model.encoders one name at least."
            )
        self.encoders, self.vectors = encoders, vectors or FastText()
        self.embedding_dim, self.removed_components = embedding_dim, removed_components
        self.dim, self.regularization = dim, regularization

    def scorer(self, task: RankingTask) -> Scorer:
        count = len(task.candidates)
        views = [self._word_averages([*task.candidates, *task.queries], count)]
        views += [self._encoded(name, task) for name in self.encoders]
        views = [view - view[:count].mean(0) for view in views]
        projection = gcca([view[:count] for view in views], self.dim, self.regularization)
        joint = torch.from_numpy(np.hstack(views) @ projection.astype("f4"))
        return lambda rows: cosine(joint[count:][list(rows)], joint[:count])

    def _encoded(self, name: str, task: RankingTask) -> np.ndarray:
        queries, candidates = Pretrained(name).vectors(task)
        return torch.cat([candidates, queries]).numpy()

    def _word_averages(self, posts: Sequence[Question], count: int) -> np.ndarray:
        """Arora et al. 2017, fitted on the first `count` posts."""
        sentences = [tokenize(post.text) for post in posts]
        words = frequent_words(sentences[:count], min_count=2)
        vectors = self.vectors(sentences[:count], words, self.embedding_dim)
        weights = rarity_weights(sentences[:count], words, smoothing=1e-3)
        counts = CountVectorizer(analyzer=list, vocabulary=words, dtype=np.float32).transform(
            sentences
        )
        averages = normalize(counts, "l1") @ (vectors * weights[:, None])
        common = linalg.svd(averages[:count], full_matrices=False)[2][: self.removed_components]
        return normalize(averages - averages @ common.T @ common)


def gcca(views: Sequence[np.ndarray], dim: int, regularization: float) -> np.ndarray:
    """[summed sizes, at most `dim`]: the directions in which the centred views agree most."""
    joined = np.hstack(views).astype(np.float64)
    covariance = joined.T @ joined / len(joined)
    ends = np.cumsum([view.shape[1] for view in views])
    blocks = [covariance[a:b, a:b] for a, b in zip([0, *ends], ends, strict=False)]
    across = covariance - linalg.block_diag(*blocks)
    ridges = [(regularization * b.diagonal().mean() + 1e-12) * np.eye(len(b)) for b in blocks]
    values, vectors = linalg.eigh(across, linalg.block_diag(*map(np.add, blocks, ridges)))
    # Directions without positive correlation hold only what one view has and the others lack.
    return vectors[:, ::-1][:, : max(1, min(dim, int((values > 1e-6).sum())))]
