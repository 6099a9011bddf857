"""The view `series`."""

import numpy as np

from lightning_dupq.retrieval.views.base import Batch, Features, RecordView, Shortlist, hashed

_WORDS = 20  # of a title
_MIN_SHARED_WORDS, _MIN_SHARE = 2, 0.5
_SERIES_SHARE = 0.7  # of the longer title, where several titles vary in one way


class SeriesView(RecordView):
    """Titles from one template, such as "Translate the manual into Dutch" and "... into Greek".

    They look alike to every text view, but the words that differ are what they are about.
    """

    name = "series"
    dtype = np.dtype([("length", "u1"), ("words", "<u2", _WORDS)])

    def represent(self, batch: Batch) -> np.ndarray:
        rows = np.zeros(len(batch.posts), self.dtype)
        for row, post in zip(rows, batch.posts, strict=True):
            words = [word for part in post.title[:500].split() if (word := part.strip(".,:;!?"))]
            row["length"] = length = min(len(words), _WORDS)
            row["words"][:length] = [1 + hashed(word) % 65535 for word in words[:length]]
        return rows

    def features(self, shortlist: Shortlist) -> Features:
        own, others = shortlist.queries.rows[self.name][:, None], self.rows[shortlist.rows]
        lengths = own["length"].astype(int), others["length"].astype(int)
        # The titles are laid side by side from the start, and again from the end.
        from_start = (own["words"] == others["words"]) & (own["words"] > 0)
        shifted = np.arange(_WORDS) + (lengths[1] - lengths[0])[..., None]
        facing = np.take_along_axis(others["words"], shifted.clip(0, _WORDS - 1), axis=2)
        from_end = (own["words"] == facing) & (shifted >= 0) & (own["words"] > 0)
        shared = (from_start | from_end).sum(2)
        share = shared / np.maximum(np.maximum(*lengths), 1)
        # A title that only adds words to the other is no sibling: each must have its own.
        siblings = (shared >= _MIN_SHARED_WORDS) & (share >= _MIN_SHARE)
        siblings &= shared < np.minimum(*lengths)
        variants = [
            len(np.unique(titles[mask]))
            for titles, mask in zip(_titles(others), siblings, strict=True)
        ]
        return {
            "series.template": siblings * share,
            "series.many": siblings & (share >= _SERIES_SHARE) & (np.array(variants)[:, None] >= 2),
            "series.same_title": share == 1,
        }


def _titles(rows: np.ndarray) -> np.ndarray:
    """One number for each title."""
    return rows["words"] @ np.arange(1, _WORDS + 1) ** 3
