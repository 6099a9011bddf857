"""The base of the encoders that read whole words."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import nn

from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.nn.encoders.base import Encoder
from lightning_dupq.text.vectors import VectorSource
from lightning_dupq.text.words import frequent_words, tokenize

_MEMO_SIZE = 1_500_000  # three texts for each question: title, body and both


class WordEncoder(Encoder):
    """A vocabulary and its embedding. Row 0 is padding; unknown words are skipped.

    Args:
        embedding_dim: The size of a word's vector.
        vectors: Where the first word vectors come from. None starts them at random.
        frozen: Keep the word vectors as they are in training.
        max_tokens: How many known words of a text are read.
        min_count: How often a word must occur to enter the vocabulary.
        learning_rate: What a model trains it with, unless the model is given another.
    """

    def __init__(
        self,
        embedding_dim: int,
        vectors: VectorSource | None = None,
        frozen: bool = False,
        max_tokens: int = 200,
        min_count: int = 2,
        learning_rate: float = 1e-3,
    ) -> None:
        super().__init__()
        self.embedding_dim, self.vectors, self.frozen = embedding_dim, vectors, frozen
        self.max_tokens, self.min_count = max_tokens, min_count
        self.learning_rate = learning_rate
        self._word_ids: dict[str, int] = {}
        self._memo: dict[str, np.ndarray | None] = {}
        self.embedding = nn.Embedding(1, embedding_dim, padding_idx=0)

    def prepare(self, questions: Sequence[Question]) -> None:
        if questions:
            self._remember(questions)
        if self._word_ids:
            return
        if not questions:
            raise DupqError(
                f"This {type(self).__name__} has no vocabulary yet. Train it, load a checkpoint, "
                "or call prepare(questions)."
            )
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

    def _remember(self, questions: Sequence[Question]) -> None:
        """Name the texts whose ids are kept once computed, as training reads them every epoch.

        No other text is kept, so a process that answers queries does not grow.
        """
        texts = (text for q in questions for text in (q.text, q.title, q.body))
        self._memo = dict.fromkeys(islice(texts, _MEMO_SIZE))

    def token_ids(self, text: str) -> np.ndarray:
        """The embedding rows of the first `max_tokens` known words of `text`."""
        if (ids := self._memo.get(text)) is None:
            known = filter(None, map(self._word_ids.get, tokenize(text)))
            ids = np.fromiter(known, np.int32)[: self.max_tokens].copy()
            if text in self._memo:
                self._memo[text] = ids
        return ids

    def get_extra_state(self) -> list[str]:
        return list(self._word_ids)

    def set_extra_state(self, state: list[str]) -> None:
        self._word_ids = {word: row for row, word in enumerate(state, start=1)}
        self._memo = dict.fromkeys(self._memo)
        if self.embedding.num_embeddings != len(state) + 1:
            weight = torch.zeros(len(state) + 1, self.embedding_dim, device=self.device)
            self.embedding = nn.Embedding.from_pretrained(weight, self.frozen, padding_idx=0)
