"""An index of a forum's posts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from lightning_dupq.corpus import Forum, Question, posting_order
from lightning_dupq.errors import DupqError
from lightning_dupq.formats.files import MAX_POST_CHARS, too_long
from lightning_dupq.models.finder import Finder
from lightning_dupq.models.finder.catalogue import TEXT_VIEWS, Catalogue
from lightning_dupq.progress import progress
from lightning_dupq.search import folder as index_folder
from lightning_dupq.search import stored
from lightning_dupq.text.cleaning import clean_body, clean_title

_SCAN_SCORES = 2**22  # held at once
_SCAN_MATCHES = 3  # per post


class Match(NamedTuple):
    post: Question
    score: float


class Pair(NamedTuple):
    newer: Question
    older: Question
    score: float


class Index:
    """Make one with `build` or `load`."""

    def __init__(self, finder: Finder, catalogue: Catalogue, fitted_on: int) -> None:
        self._finder, self._catalogue, self._fitted_on = finder, catalogue, fitted_on

    @classmethod
    def build(cls, posts: Forum | Iterable[Question], finder: Finder | None = None) -> "Index":
        """The index adapts `finder` to these posts and keeps it, so give each index its own."""
        ordered = _checked(posts)
        if not ordered:
            raise DupqError("There are no posts to index.")
        finder = finder or Finder()
        return cls(finder, finder.fit(ordered), len(ordered))

    @classmethod
    def load(cls, folder: str | Path) -> "Index":
        return cls(*index_folder.read(Path(folder), stored.read))

    def save(self, folder: str | Path) -> None:
        with index_folder.lock(Path(folder)):
            self._write(Path(folder))

    @classmethod
    @contextmanager
    def edit(cls, folder: str | Path) -> Iterator["Index"]:
        """Load, let the block change the index, and save, while other writers wait."""
        index_folder.require(Path(folder))
        with index_folder.lock(Path(folder)):
            index = cls.load(folder)
            before = index._catalogue
            yield index
            if index._catalogue is not before:
                index._write(Path(folder))

    def _write(self, folder: Path) -> None:
        index_folder.write(folder, *stored.contents(self._finder, self._catalogue, self._fitted_on))

    def __len__(self) -> int:
        return len(self._catalogue.posts)

    @property
    def views(self) -> list[str]:
        """The views that had something to learn from."""
        return self._finder.views(self._catalogue)

    @property
    def threshold(self) -> float | None:
        """With a triggering checkpoint, `search` leaves out what scores below this."""
        return self._finder.networks.threshold

    def add(self, posts: Forum | Iterable[Question]) -> int:
        """Add new posts and replace changed ones, by id. Returns how many were encoded."""
        old = self._catalogue
        entries = {post.id: (post, row) for row, post in enumerate(old.posts)}
        fresh: list[Question] = []
        posts = _checked(posts)
        has_bodies = any(post.body for post in posts)
        for post in posts:
            known, row = entries.get(post.id, (None, -1))
            if known:  # an export without bodies or dates must not erase those that we have
                body = post.body if has_bodies else known.body
                post = replace(post, body=body, date=post.date or known.date)
            if known is None or (known.title, known.body) != (post.title, post.body):
                row = len(old.posts) + len(fresh)
                fresh.append(post)
            entries[post.id] = post, row
        merged = posting_order(post for post, _ in entries.values())
        if merged == tuple(old.posts):
            return 0
        sources = np.array([entries[post.id][1] for post in merged])
        new = self._finder.represent(fresh, self._finder.fast) if fresh else old.take([])
        self._catalogue = old.merged(merged, new, sources)
        if len(merged) >= 2 * self._fitted_on:  # doubling keeps the total cost of refits linear
            vectors = self._catalogue.similarities["encoder"].rows
            self._catalogue, self._fitted_on = self._finder.fit(merged, vectors), len(merged)
        return len(fresh)

    def search(self, text: str, k: int = 10) -> list[Match]:
        """The best matches for a new post. Its first line is taken as the title."""
        if len(text) > MAX_POST_CHARS:
            raise too_long("The query")
        title, _, body = text.encode(errors="replace").decode().strip().partition("\n")
        query = Question("", clean_title(title), clean_body(body))
        if not query.text or k < 1:
            raise DupqError("Give a query with some text, and ask for one match or more.")
        matches = self._best(self._finder.search(self._catalogue, query, k), k)
        return [m for m in matches if self.threshold is None or m.score >= self.threshold]

    def scan(self, top: int = 200) -> list[Pair]:
        """The likeliest duplicate pairs, best first, from each post's best earlier matches."""
        if top < 1:
            raise DupqError("Ask for one pair or more.")
        groups = DisjointSet(post.id for post in self._catalogue.posts)
        ranked = sorted(self._pairs(), key=lambda pair: -pair.score)
        # Better pairs may link the two already: n copies need only n - 1 rows.
        linking = (pair for pair in ranked if groups.merge(pair.newer.id, pair.older.id))
        return list(islice(linking, top))

    def _pairs(self) -> Iterator[Pair]:
        catalogue, size = self._catalogue, max(8, _SCAN_SCORES // len(self))
        for start in progress(range(1, len(self), size), "Scanning"):
            positions = list(range(start, min(start + size, len(self))))
            posts = [catalogue.posts[position] for position in positions]
            earlier = np.arange(len(self)) < np.array(positions)[:, None]
            # The other views tell which match is the original, not whether there is a match.
            rows = catalogue.take(positions)
            block = self._finder.scores(catalogue, posts, rows, positions, earlier, TEXT_VIEWS)
            for post, scores in zip(posts, block, strict=True):
                yield from (Pair(post, *match) for match in self._best(scores, _SCAN_MATCHES))

    def _best(self, scores: np.ndarray, k: int) -> list[Match]:
        best = np.flatnonzero(scores > -np.inf)
        if len(best) > k:
            best = best[np.argpartition(-scores[best], k)[:k]]
        best = best[np.lexsort((best, -scores[best]))]
        return [Match(self._catalogue.posts[i], float(scores[i])) for i in best.tolist()]


def _checked(posts: Forum | Iterable[Question]) -> tuple[Question, ...]:
    return (posts if isinstance(posts, Forum) else Forum.build("to index", posts)).questions
