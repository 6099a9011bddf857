"""Cosine similarity to every post of a forum, for dense vectors and for term counts.

Both keep the raw rows and derive their statistics from them, so added posts need no refit.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import Stemmer
import torch
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from lightning_dupq.corpus import Question
from lightning_dupq.text.bm25 import STOP_WORDS
from lightning_dupq.text.words import folded, tokenize

Rows = Any  # a float32 array or a sparse matrix, one row per post

_COLUMNS = 2**20
MAX_CHARS, _MAX_TITLE_CHARS = 5000, 300  # what follows is mostly logs
_PRIOR_POSTS = 50  # so that a handful of posts is hardly centred


class DenseSimilarity:
    """The cosine after subtracting the forum's mean vector, which all its posts have in common."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.rows = vectors
        self._mean = (vectors.sum(0, dtype=np.float64) / (len(vectors) + _PRIOR_POSTS)).astype("f4")
        squares = np.einsum("ij,ij->i", vectors, vectors) - 2 * (vectors @ self._mean)
        self._norms = np.sqrt(np.maximum(squares + self._mean @ self._mean, 1e-12))

    def take(self, positions: Sequence[int]) -> Rows:
        return self.rows[list(positions)]

    def __call__(self, queries: np.ndarray, among: slice | np.ndarray = slice(None)) -> np.ndarray:
        queries = self._centred(queries)
        products = (torch.from_numpy(queries) @ torch.from_numpy(self.rows[among]).T).numpy()
        products -= (queries @ self._mean)[:, None]
        products /= self._norms[among]
        return products

    def roughly(self, query: np.ndarray) -> np.ndarray:
        """In float16. One query's time goes into reading the rows, and this reads half as much."""
        query = self._centred(query)[0]
        products = self._halves.mv(torch.from_numpy(query).half()).float().numpy()
        return (products - query @ self._mean) / self._norms

    def _centred(self, queries: np.ndarray) -> np.ndarray:
        queries = queries - self._mean
        return queries / (np.linalg.norm(queries, axis=1, keepdims=True) + 1e-12)

    @cached_property
    def _halves(self) -> torch.Tensor:
        return torch.from_numpy(self.rows).half()


class TfidfSimilarity:
    """The root of the TF-IDF cosine, so that the first shared terms count for most.

    Counts are stored by term, so a query reads only its own terms.
    """

    def __init__(self, counts: Rows) -> None:
        self.rows = sparse.csc_array(counts)
        posts_with_term = np.diff(self.rows.indptr)
        self._idf = (1 + np.log((1 + counts.shape[0]) / (1 + posts_with_term))).astype("f4")
        self._norms = self._lengths(self.rows)

    def _lengths(self, counts: Rows) -> np.ndarray:
        squares = type(counts)((counts.data**2, counts.indices, counts.indptr), counts.shape)
        return np.sqrt(squares @ self._idf**2) + 1e-12

    @cached_property
    def _by_post(self) -> Rows:
        return self.rows.tocsr()

    def take(self, positions: Sequence[int]) -> Rows:
        return self._by_post[list(positions)]

    def __call__(self, queries: Rows) -> np.ndarray:
        products = np.zeros((queries.shape[0], self.rows.shape[0]), np.float32)
        for row, start, end in zip(products, queries.indptr, queries.indptr[1:], strict=False):
            terms = queries.indices[start:end]
            weights = queries.data[start:end] * self._idf[terms]
            weights *= self._idf[terms] / (np.linalg.norm(weights) + 1e-12)
            row[:] = self.rows[:, terms] @ weights
        products /= self._norms
        return np.sqrt(products, out=products)


def similarity_of(rows: Rows) -> DenseSimilarity | TfidfSimilarity:
    return TfidfSimilarity(rows) if sparse.issparse(rows) else DenseSimilarity(rows)


def stacked(first: Rows, second: Rows, order: np.ndarray) -> Rows:
    """The rows of both, in this order."""
    if sparse.issparse(first):
        return sparse.vstack([first.tocsr(), second], format="csr")[order]
    return np.concatenate([first, second])[order]


def word_counts(posts: Sequence[Question]) -> Rows:
    """Stemmed words, with the title's counted twice. Stop words would only slow a query."""
    stem = Stemmer.Stemmer("english").stemWords
    texts = (tokenize(f"{post.title} {post.text}"[:MAX_CHARS]) for post in posts)
    return _hashed(stem([word for word in words if word not in STOP_WORDS]) for words in texts)


def character_counts(posts: Sequence[Question]) -> Rows:
    """The title's runs of 3 and 4 characters, which survive typos and suit any script."""

    def runs(title: str) -> list[str]:
        words = [f" {word} " for word in folded(title[:_MAX_TITLE_CHARS]).split()]
        return [word[i : i + n] for word in words for n in (3, 4) for i in range(len(word) - n + 1)]

    return _hashed(runs(post.title) for post in posts)


def _hashed(terms: Iterable[list[str]]) -> Rows:
    hasher = FeatureHasher(_COLUMNS, input_type="string", dtype=np.float32, alternate_sign=False)
    counts = sparse.csr_array(hasher.transform(terms))
    counts.data = 1 + np.log(counts.data)
    return counts
