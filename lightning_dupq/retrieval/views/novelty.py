"""The view `novelty`."""

from collections.abc import Mapping
from typing import Self, cast

import numpy as np

from lightning_dupq.retrieval.timeline import Timeline
from lightning_dupq.retrieval.views.base import Batch, Candidates, Features, RecordView, View
from lightning_dupq.retrieval.views.encoder import EncoderView

_NEIGHBOURS, _BLOCK = 10, 256
_WINDOW = 20_000  # earlier posts to compare with; it keeps the time linear in the posts


class NoveltyView(RecordView):
    """How unlike a post was to those before it. A repeat is seldom what moderators point to.

    A post's row is the mean cosine of its nearest earlier posts.
    """

    name = "novelty"
    dtype = np.dtype("<f4")
    mean: np.float32

    def take_in(
        self, batch: Batch, rows: np.ndarray, timeline: Timeline, views: Mapping[str, View]
    ) -> np.ndarray:
        encoder = cast(EncoderView, views["encoder"])
        crowding = np.zeros(len(rows), np.float32)
        by_age = np.argsort(timeline.positions[rows])
        positions = timeline.positions[rows][by_age]
        # Posts that lie near each other share most of their window, which is gathered once.
        for span in _runs(positions, np.arange(len(rows)), 16 * _BLOCK):
            start = max(0, positions[span[0]] - _WINDOW)
            earlier = timeline.order[start : positions[span[-1]]]
            vectors, norms = encoder.take(earlier), encoder.norms[earlier]
            for block in _runs(positions, span, _BLOCK):
                queries = encoder.centred(encoder.take(rows[by_age[block]]))
                stop = positions[block[-1]] - start
                cosines = queries @ vectors[:stop].T - (queries @ encoder.mean)[:, None]
                cosines /= norms[:stop]
                for line, own, slot in zip(cosines, positions[block], by_age[block], strict=True):
                    crowding[slot] = _mean_of_best(
                        line[max(0, own - _WINDOW - start) : own - start]
                    )
        return crowding

    def measured(self, live: np.ndarray) -> Self:
        return self._with(mean=self.rows[live].sum() / np.float32(max(1, live.sum())))

    def features(self, candidates: Candidates) -> Features:
        return {"novelty": self.mean - self.rows[candidates.rows]}


def _runs(positions: np.ndarray, among: np.ndarray, width: int) -> list[np.ndarray]:
    """`among`, split wherever its ascending `positions` pass a multiple of `width`."""
    return np.split(among, np.flatnonzero(np.diff(positions[among] // width)) + 1)


def _mean_of_best(cosines: np.ndarray) -> float:
    if len(cosines) > _NEIGHBOURS:
        cosines = np.partition(cosines, -_NEIGHBOURS)[-_NEIGHBOURS:]
    return float(cosines.clip(0).sum()) / _NEIGHBOURS
