"""What `search`, `scan` and `add` return."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from lightning_dupq.corpus import Question

LIKELY = 0.2  # below this probability, a person is told that there is no likely duplicate

State = Literal["undecided", "linked", "judged", "closed"]


class _Match(NamedTuple):
    post: Question
    score: float


class Match(_Match):
    """A post that a query may duplicate. It unpacks as `post, score`.

    Args:
        post: The post, or the original of a group of linked posts.
        score: It orders the matches, and reads roughly like a cosine.
        probability: That the query is a duplicate of it. None where the index cannot tell.
        duplicates: The ids of the posts that are linked to it.
    """

    probability: float | None = None
    duplicates: tuple[str, ...] = ()

    def __new__(
        cls,
        post: Question,
        score: float,
        probability: float | None = None,
        duplicates: Sequence[str] = (),
    ) -> Self:
        match = super().__new__(cls, post, score)
        match.probability, match.duplicates = probability, tuple(duplicates)
        return match

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)

    def to_json(self) -> dict[str, Any]:
        """An entry of `dupq search --json`."""
        return {
            "id": self.post.id,
            "title": self.post.title,
            "score": self.score,
            "probability": self.probability,
            "url": self.post.url or None,
            "status": status_of(self.post) or None,
            "duplicates": list(self.duplicates),
        }


class _Pair(NamedTuple):
    newer: Question
    older: Question
    score: float


class Pair(_Pair):
    """Two posts that may be duplicates. It unpacks as `newer, older, score`.

    Args:
        newer: The later post.
        older: The earlier one.
        score: As in `Match`.
        probability: As in `Match`.
        state: "undecided", or why the pair needs no decision: the two are "linked" already,
            were "judged" with `mark`, or are both "closed".
    """

    probability: float | None = None
    state: State = "undecided"

    def __new__(
        cls,
        newer: Question,
        older: Question,
        score: float,
        probability: float | None = None,
        state: State = "undecided",
    ) -> Self:
        pair = super().__new__(cls, newer, older, score)
        pair.probability, pair.state = probability, state
        return pair

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)

    def to_json(self) -> dict[str, Any]:
        """An entry of `dupq scan --out FILE.json`."""
        sides = {"newer": _side(self.newer), "older": _side(self.older)}
        return sides | {"score": self.score, "probability": self.probability, "state": self.state}


class Verdict(NamedTuple):
    """What someone decided about two posts.

    Attributes:
        id: The post that was judged.
        other: The post that it was compared with.
        duplicate: True if `id` duplicates `other`, and False if they are different.
        made: When, in ISO 8601 and UTC.
    """

    id: str
    other: str
    duplicate: bool
    made: str


def status_of(post: Question) -> str:
    """The tracker's word for it, or "closed" for a post with only a closing date."""
    return post.status or ("closed" if post.is_closed else "")


def _side(post: Question) -> dict[str, Any]:
    return {
        "id": post.id,
        "title": post.title,
        "date": post.date and post.date.isoformat(),
        "status": status_of(post) or None,
        "url": post.url or None,
    }
