"""Learn from a forum without labels: a post's title belongs with its own body."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from lightning_dupq.corpus import Question, RankingTask
from lightning_dupq.data.batches import PairSet, shuffled_rows
from lightning_dupq.models.answer_selector import AnswerSelector
from lightning_dupq.models.finder.similarities import MAX_CHARS
from lightning_dupq.nn.encoders import BagOfWords, Encoder, Transformer
from lightning_dupq.nn.losses import SoftmaxLoss
from lightning_dupq.progress import progress

MIN_PAIRS = 512
_BATCH, _EPOCHS = 512, 6
_MAX_PAIRS = 30_000  # keeps the time and the vocabulary of a huge forum in bounds
_TUNING_BATCH, _MAX_TUNING_PAIRS, _TUNED_LAYERS, _TUNING_TOKENS = 64, 8000, 3, 128


def teachable(posts: Sequence[Question], most: int) -> list[int]:
    """The positions of up to `most` posts with a title and a body, evenly spread."""
    usable = [position for position, post in enumerate(posts) if post.title and post.body]
    return [usable[i] for i in np.linspace(0, len(usable) - 1, min(most, len(usable))).astype(int)]


def learn_bag_of_words(posts: Sequence[Question], seed: int) -> BagOfWords | None:
    """None if there are too few bodies to learn from."""
    posts = [posts[position] for position in teachable(posts, _MAX_PAIRS)]
    if len(posts) < MIN_PAIRS:
        return None
    encoder = BagOfWords()
    steps = range(_EPOCHS * (len(posts) // _BATCH))
    batches = [shuffled_rows(len(posts), _BATCH, step, [seed]) for step in steps]
    _train(encoder, posts, batches, lr=0.01, scale=10, seed=seed)
    return encoder


def tune(encoder: Transformer, posts: Sequence[Question], vectors: np.ndarray, seed: int) -> None:
    """One pass over batches of similar posts, which are each other's hardest negatives."""
    chosen = teachable(posts, _MAX_TUNING_PAIRS)
    batches = neighbourhoods(vectors[chosen], _TUNING_BATCH, np.random.default_rng(seed))
    encoder.train_only_top(_TUNED_LAYERS)
    max_tokens, encoder.max_tokens = encoder.max_tokens, min(encoder.max_tokens, _TUNING_TOKENS)
    _train(encoder, [posts[position] for position in chosen], batches, 5e-5, scale=20, seed=seed)
    encoder.max_tokens = max_tokens


def neighbourhoods(vectors: np.ndarray, size: int, rng: np.random.Generator) -> list[list[int]]:
    """Groups of `size` similar rows in random order, from repeated splits along the main axis."""
    groups, pending = [], [np.arange(len(vectors))]
    while pending:
        rows = pending.pop()
        if len(rows) <= size:
            groups.append(rows.tolist())
            continue
        centred, axis = vectors[rows] - vectors[rows].mean(0), rng.normal(size=vectors.shape[1])
        for _ in range(5):  # power iteration
            axis = centred.T @ (centred @ (axis / (np.linalg.norm(axis) + 1e-12)))
        pending += np.split(
            rows[np.argsort(centred @ axis)], [size * max(1, len(rows) // size // 2)]
        )
    return [groups[i] for i in rng.permutation(len(groups))]


def _train(
    encoder: Encoder,
    posts: Sequence[Question],
    batches: Iterable[Sequence[int]],
    lr: float,
    scale: float,
    seed: int,
) -> None:
    posts = [Question(post.id, post.title[:MAX_CHARS], post.body[:MAX_CHARS]) for post in posts]
    titles = [Question(post.id, post.title) for post in posts]
    bodies = [Question(post.id, "", post.body) for post in posts]
    pairs = PairSet.from_answers(RankingTask("", titles, bodies, [[i] for i in range(len(posts))]))
    # A bare loop: a Trainer would take over the signals, logs and ranks of whoever builds an index.
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(seed)
        encoder.prepare(posts)
        # No dropout: one pass cannot overfit, and on a CPU it is a large share of the time.
        model = AnswerSelector(encoder, loss=SoftmaxLoss(scale), lr=lr).eval()
        optimizer, rng = model.configure_optimizers(), np.random.default_rng(seed)
        for rows in progress(batches, "Learning from titles and bodies"):
            model.training_step(pairs.batch(rows, 0, rng)).backward()
            optimizer.step()
            optimizer.zero_grad()
