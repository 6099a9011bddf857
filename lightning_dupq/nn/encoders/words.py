"""The base of the encoders that read whole words."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.nn.encoders.base import Encoder
from lightning_dupq.text.vectors import VectorSource
from lightning_dupq.text.words import frequent_words, tokenize

_MEMO_SIZE = 500_000


class WordEncoder(Encoder):
    """A vocabulary and its embedding. Row 0 is padding; unknown words are skipped.

    Without `vectors` the embedding starts at random.
    """

    def __init__(
        self,
        embedding_dim: int,
        vectors: VectorSource | None = None,
        frozen: bool = False,
        max_tokens: int = 200,
        min_count: int = 2,
    ) -> None:
        super().__init__()
        self.embedding_dim, self.vectors, self.frozen = embedding_dim, vectors, frozen
        self.max_tokens, self.min_count = max_tokens, min_count
        self._word_ids: dict[str, int] = {}
        self._memo: dict[str, np.ndarray] = {}
        self.embedding = nn.Embedding(1, embedding_dim, padding_idx=0)

    def prepare(self, questions: Sequence[Question]) -> None:
        if self._word_ids:
            return
        sentences = [tokenize(question.text) for question in questions]
        words = frequent_words(sentences, self.min_count)
        if not words:
            raise DupqError(f"No word occurs {self.min_count} times. Train on more text.")
        self.set_extra_state(words)
        weight = self.embedding.weight.data[1:]
        if self.vectors is None:
            weight.uniform_(-0.05, 0.05)  # as Keras, which Kumar et al. used
        else:
            vectors = self.vectors(sentences, words, self.embedding_dim)
            weight.copy_(torch.from_numpy(vectors))

    def token_ids(self, text: str) -> np.ndarray:
        if (ids := self._memo.get(text)) is None:
            known = filter(None, map(self._word_ids.get, tokenize(text)))
            ids = np.fromiter(known, np.int32)[: self.max_tokens].copy()
            if len(self._memo) < _MEMO_SIZE:
                self._memo[text] = ids
        return ids

    def get_extra_state(self) -> list[str]:
        return list(self._word_ids)

    def set_extra_state(self, state: list[str]) -> None:
        self._word_ids = {word: row for row, word in enumerate(state, start=1)}
        self._memo = {}
        if self.embedding.num_embeddings != len(state) + 1:
            weight = torch.zeros(len(state) + 1, self.embedding_dim, device=self.device)
            self.embedding = nn.Embedding.from_pretrained(weight, self.frozen, padding_idx=0)
