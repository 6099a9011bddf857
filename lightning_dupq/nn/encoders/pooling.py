"""Encoders that ignore word order."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, max_pool2d

from lightning_dupq.corpus import Question
from lightning_dupq.nn.encoders.batching import in_row_order, length_buckets, pad
from lightning_dupq.nn.encoders.words import WordEncoder
from lightning_dupq.text.vectors import VectorSource

_BUCKET_TOKENS = 512


def as_bags(rows: Sequence[np.ndarray], device: torch.device) -> tuple[Tensor, Tensor]:
    """The flat ids and the offsets that `embedding_bag` takes."""
    offsets = np.cumsum([0, *map(len, rows[:-1])])
    ids = np.concatenate(rows, dtype=np.int64)
    return torch.from_numpy(ids).to(device), torch.from_numpy(offsets).to(device)


class MaxPooling(WordEncoder):
    """The element-wise maximum of learned word embeddings (Kumar et al. 2019).

    Args:
        embedding_dim: The size of a word's vector.
        vectors: Where the first word vectors come from. None starts them at random.
        frozen: Keep the word vectors as they are in training.
        max_tokens: How many known words of a text are read.
        min_count: How often a word must occur to enter the vocabulary.
        learning_rate: What a model trains it with, unless the model is given another.
    """

    signs: tuple[int, ...] = (1,)

    def __init__(
        self,
        embedding_dim: int = 1000,
        vectors: VectorSource | None = None,
        frozen: bool = False,
        max_tokens: int = 200,
        min_count: int = 2,
        learning_rate: float = 1e-3,
    ) -> None:
        super().__init__(embedding_dim, vectors, frozen, max_tokens, min_count, learning_rate)
        self.dim = embedding_dim * len(self.signs)

    def forward(self, questions: Sequence[Question]) -> Tensor:
        # Only the winning word of each dimension has a gradient, so find it first and look it up.
        rows = [np.unique(self.token_ids(question.text)) for question in questions]
        buckets = length_buckets([len(row) for row in rows], _BUCKET_TOKENS)
        winners = in_row_order([self._winners([rows[i] for i in b]) for b in buckets], buckets)
        vectors = self.embedding.weight.gather(0, winners.view(-1, self.embedding_dim))
        return vectors.view(-1, self.dim) * (winners[:, :1] > 0)

    @torch.no_grad()
    def _winners(self, rows: Sequence[np.ndarray]) -> Tensor:
        ids = torch.from_numpy(pad(rows, width=1)).to(self.device)
        ids = torch.where(ids > 0, ids, ids[:, :1])  # a repeated word changes no maximum
        # Channels-last pooling is the one arg-max that torch vectorises on a CPU.
        words = self.embedding(ids)[:, None].permute(0, 3, 1, 2)
        positions = [
            max_pool2d(words if sign > 0 else -words, (1, ids.size(1)), return_indices=True)[1]
            for sign in self.signs
        ]
        return ids.gather(1, torch.cat([position.flatten(1) for position in positions], dim=1))


class MaxMinPooling(MaxPooling):
    """The element-wise maximum and minimum, concatenated (Kumar et al. 2019).

    It takes the arguments of `MaxPooling`.
    """

    signs = (1, -1)


class DeepAveraging(WordEncoder):
    """The mean word vector through one hidden layer (Iyyer et al. 2015).

    Args:
        embedding_dim: The size of a word's vector.
        hidden: The size of the hidden layer and of the output.
        vectors: Where the first word vectors come from. None starts them at random.
        frozen: Keep the word vectors as they are in training.
        max_tokens: How many known words of a text are read.
        min_count: How often a word must occur to enter the vocabulary.
        learning_rate: What a model trains it with, unless the model is given another.
    """

    def __init__(
        self,
        embedding_dim: int = 300,
        hidden: int = 300,
        vectors: VectorSource | None = None,
        frozen: bool = True,
        max_tokens: int = 200,
        min_count: int = 2,
        learning_rate: float = 1e-3,
    ) -> None:
        super().__init__(embedding_dim, vectors, frozen, max_tokens, min_count, learning_rate)
        self.dim = hidden
        self.layers = nn.Sequential(
            nn.Linear(embedding_dim, hidden), nn.ReLU(), nn.Linear(hidden, hidden)
        )

    def forward(self, questions: Sequence[Question]) -> Tensor:
        ids, offsets = as_bags([self.token_ids(q.text) for q in questions], self.device)
        return self.layers(embedding_bag(ids, self.embedding.weight, offsets, mode="mean"))


class BagOfWords(WordEncoder):
    """The sum of learned vectors of a text's distinct words, weighted by their rarity.

    Random vectors are nearly orthogonal, so it starts out as word overlap, and training adds
    which words go together.

    Args:
        embedding_dim: The size of a word's vector.
        max_tokens: How many known words of a text are read.
        min_count: How often a word must occur to enter the vocabulary.
        learning_rate: What a model trains it with, unless the model is given another.
    """

    def __init__(
        self,
        embedding_dim: int = 256,
        max_tokens: int = 300,
        min_count: int = 3,
        learning_rate: float = 1e-3,
    ) -> None:
        super().__init__(embedding_dim, None, False, max_tokens, min_count, learning_rate)
        self.dim = embedding_dim

    def prepare(self, questions: Sequence[Question]) -> None:
        if not self._word_ids:
            super().prepare(questions)
            ids = np.concatenate([np.unique(self.token_ids(q.text)) for q in questions])
            counts = np.bincount(ids, minlength=self.embedding.num_embeddings)
            rarity = np.log((1 + len(questions)) / (0.5 + counts))
            self.embedding.weight.data *= torch.from_numpy(rarity / rarity.mean())[:, None]

    def forward(self, questions: Sequence[Question]) -> Tensor:
        ids, offsets = as_bags([np.unique(self.token_ids(q.text)) for q in questions], self.device)
        return embedding_bag(ids, self.embedding.weight, offsets, mode="sum")
