"""One state of an index: its database, and the ranker that agrees with it."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_dupq.corpus import Question
from lightning_dupq.retrieval.catalogue import Catalogue
from lightning_dupq.retrieval.fusion import SecondStage
from lightning_dupq.retrieval.groups import Groups
from lightning_dupq.retrieval.lessons import Labels
from lightning_dupq.retrieval.ranker import Ranker
from lightning_dupq.search.database import Database
from lightning_dupq.search.settings import Learning, Recipe, SourceOptions

# Up to this size, mean vectors and IDF follow every change. Above it that would take too long,
# and one change hardly moves them, so they wait for the next compaction.
_MEASURED_POSTS = 10_000
# Added and removed rows are merged into the arrays once they are this many, and this share.
_COMPACT_ROWS, _COMPACT_SHARE = 512, 1 / 8


@dataclass(frozen=True, eq=False)
class Contents:
    """Make one with `read`.

    Attributes:
        database: The posts and labels.
        ranker: Of exactly those.
        stored: Its catalogue with the statistics that are on the disk.
        base_rows: How many rows are in the arrays. The rest are in the database.
        version: The database's count of changes.
        labels: The links and verdicts, as rows.
    """

    database: Database
    ranker: Ranker
    stored: Catalogue
    base_rows: int
    version: int
    labels: Labels
    recipe: Recipe
    source: SourceOptions
    learning: Learning

    @classmethod
    def read(cls, database: Database, ranker: Ranker, last: "Contents | None" = None) -> "Contents":
        """`ranker` with all that `database` adds to it. `last` spares reading rows again."""
        stored = last.stored if last else ranker.catalogue
        with database.transaction():
            added, removed = database.added_rows(stored.size), database.removed()
            linked, judged = database.linked_rows(), database.judged_rows()
            version = database.setting("version") or 0
            recipe, source, learning = map(database.setting, ("recipe", "source", "learning"))
        if added:
            stored = stored.with_packed(added)
        if stored.timeline.live[removed].any():
            stored = stored.without(removed)
        base_rows = last.base_rows if last else ranker.catalogue.size
        if last and stored is last.stored:
            catalogue = last.ranker.catalogue
        elif (removed or stored.size > base_rows) and len(stored) <= _MEASURED_POSTS:
            catalogue = stored.measured()
        else:
            catalogue = stored
        labels, learned = _labels(linked, judged, catalogue), _learning(learning)
        ranker = replace(ranker, catalogue=catalogue, groups=labels.groups, learned=learned.weights)
        settings = Recipe(**recipe | {"without": tuple(recipe["without"])}), SourceOptions(**source)
        return cls(database, ranker, stored, base_rows, version, labels, *settings, learned)

    def updated(self) -> "Contents":
        """With the changes that have been made to the database since."""
        if (self.database.setting("version") or 0) == self.version:
            return self
        return Contents.read(self.database, self.ranker, self)

    def changed(self, **settings: Any) -> "Contents":
        """After a change to the database: count it, store these settings and read it back."""
        for name, value in settings.items():
            self.database.set(name, asdict(value))
        self.database.set("version", self.version + 1)
        return self.updated()

    @property
    def needs_compacting(self) -> bool:
        loose = (self.stored.size - self.base_rows) + (self.stored.size - len(self.stored))
        return loose > max(_COMPACT_ROWS, _COMPACT_SHARE * self.base_rows)

    def compacted(self, target: Database, catalogue: Catalogue | None = None) -> "Contents":
        """The same posts in the empty `target`, all in the arrays, or in those of `catalogue`."""
        order = self.stored.timeline.order
        target.copy_from(self.database, order.tolist())
        if catalogue is None:
            is_compact = len(order) == self.stored.size == self.base_rows
            catalogue = self.stored if is_compact else self.stored.compacted()
        return Contents.read(target, replace(self.ranker, catalogue=catalogue))

    def post(self, row: int) -> Question | None:
        """With its address. None if another process has removed or replaced it since."""
        post = self.database.post(row)
        if post is not None and not post.url and self.source.url:
            return replace(post, url=self.source.address(post.id))
        return post

    def posts(self) -> list[Question]:
        """All, in posting order and as they are stored."""
        rows = self.stored.timeline.order.tolist()
        return [post for row in rows if (post := self.database.post(row))]

    @cached_property
    def masks(self) -> dict[tuple[str, str], np.ndarray]:
        """The filters' cache."""
        return {}


def _labels(
    linked: list[tuple[int, int]], judged: list[tuple[int, int, int]], catalogue: Catalogue
) -> Labels:
    """A verdict on two posts replaces the tracker's link between them."""
    pairs = {pair for a, b, _ in judged for pair in ((a, b), (b, a))}
    tracker = [link for link in linked if link not in pairs]
    links = np.array(tracker + [(a, b) for a, b, same in judged if same], np.int64).reshape(-1, 2)
    verdicts = np.array([pair[:2] for pair in judged], np.int64).reshape(-1, 2)
    return Labels(Groups(links, catalogue.timeline), len(tracker), verdicts)


def _learning(content: dict[str, Any] | None) -> Learning:
    if content is None:
        return Learning()
    weights = content["weights"] and SecondStage.from_json(content["weights"])
    return Learning(weights, content["links"], content["verdicts"])
