"""The data model: frozen values without I/O. Every task is "rank candidates for a query"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from lightning_dupq.errors import DupqError

CANDIDATE_RULES = ("all", "earlier")

Link = tuple[str, str]  # (the duplicate's id, the original's id)

# A status is read by its words, so that "RESOLVED FIXED" and "Closed - Done" count too.
_CLOSED_STATUS = re.compile(
    r"\b(closed|resolved|verified|done|fixed|completed?|finished|released|merged|archived|removed"
    r"|rejected|declined|cancell?ed|invalid|obsolete|duplicate|won['’]?t ?(fix|do)|not planned"
    r"|geschlossen|erledigt|gelöst|fertig|fermée?|résolue?|terminée?|cerrad[oa]|resuelt[oa]"
    r"|finalizad[oa]|list[oa]|fechad[oa]|resolvid[oa]|concluíd[oa]|chius[oa]|risolt[oa]"
    r"|закрыта?|решена?|готово)\b|完了|クローズ|解決済|已关闭|已解决|完成"
)
_OPEN_STATUS = re.compile(
    r"\b(re-? ?open(ed)?|open(ed)?|(not|to be) (yet )?(done|fixed|resolved|verified|closed)"
    r"|erneut geöffnet|wiedereröffnet|ré?ouverte?|reabiert[oa]|reabert[oa]|riapert[oa]"
    r"|переоткрыта?)\b"
)


@dataclass(frozen=True, slots=True)
class Question:
    """A post. An answer has the same shape, with its text as the title.

    Args:
        id: What people quote, such as "17" or "ZF-17".
        title: One line.
        body: Plain text.
        date: When it was posted. Dates become naive UTC.
        author: Who filed it.
        status: The tracker's own word, such as "In Progress".
        resolution: Why it was closed, such as "Fixed".
        closed: When it was closed.
        component: The part of the product that it was filed under.
        labels: Its labels or tags.
        url: Its address.
        duplicate_of: The ids of its originals.
        cleared: The fields that its source gave as empty or null. `Index.add` erases the stored
            value of those, and keeps that of any other empty field.
    """

    id: str
    title: str
    body: str = ""
    date: datetime | None = None
    _: KW_ONLY
    author: str = ""
    status: str = ""
    resolution: str = ""
    closed: datetime | None = None
    component: str = ""
    labels: tuple[str, ...] = ()
    url: str = ""
    duplicate_of: tuple[str, ...] = ()
    cleared: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("date", "closed"):
            if (date := getattr(self, name)) is not None and date.tzinfo is not None:
                object.__setattr__(self, name, date.astimezone(UTC).replace(tzinfo=None))
        for name in ("labels", "duplicate_of"):
            if not isinstance(value := getattr(self, name), tuple):
                values = [value] if isinstance(value, str) else value or []
                object.__setattr__(self, name, tuple(filter(None, values)))

    @property
    def text(self) -> str:
        """The title, and the body on further lines."""
        return f"{self.title}\n{self.body}".strip()

    @property
    def is_closed(self) -> bool:
        """It has a closing date or a status that says so, and has not been reopened."""
        status = self.status.casefold().replace("_", " ")
        if _OPEN_STATUS.search(status):
            return False
        return self.closed is not None or bool(_CLOSED_STATUS.search(status))


@dataclass(frozen=True, eq=False)
class RankingTask:
    """Queries, candidates and, for each query, the positions of its relevant candidates.

    A query may be ranked against its `pools` entry, else against the first `limits` candidates,
    else against all; never against its own position, `selves`, where -1 means none.
    """

    name: str
    queries: Sequence[Question]
    candidates: Sequence[Question]
    relevant: Sequence[Sequence[int]]
    pools: Sequence[np.ndarray] | None = None
    limits: Sequence[int] | None = None
    selves: Sequence[int] | None = None

    def allowed(self, rows: Sequence[int]) -> np.ndarray:
        """A [rows, candidates] mask of the candidates that each of these queries ranks."""
        mask = np.full((len(rows), len(self.candidates)), self.pools is None)
        for line, row in zip(mask, rows, strict=True):
            if self.pools is not None:
                line[self.pools[row]] = True
            elif self.limits is not None:
                line[self.limits[row] :] = False
            if self.selves is not None and self.selves[row] >= 0:
                line[self.selves[row]] = False
        return mask


@dataclass(frozen=True)
class Forum:
    """A forum's questions and duplicate links. Make one with `build`.

    Attributes:
        name: What reports call it.
        questions: In posting order.
        links: (duplicate id, original id), between two of its questions.
        query_only: The ids of questions that are never candidates, as BEIR's queries are.
        dropped_links: How many links pointed at a missing question or at their own.
        outside_links: The links with a missing end, which an index may hold.
        former_ids: By id, the id that format 1 indexes gave the question, where that differs.
    """

    name: str
    questions: tuple[Question, ...]
    links: tuple[Link, ...] = ()
    query_only: frozenset[str] = frozenset()
    dropped_links: int = field(default=0, compare=False)
    outside_links: tuple[Link, ...] = field(default=(), compare=False)
    former_ids: Mapping[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def build(
        cls,
        name: str,
        questions: Iterable[Question],
        links: Iterable[Link] = (),
        query_only: Iterable[str] = (),
    ) -> "Forum":
        """Sort everything. The links are `links` and those of each question's `duplicate_of`."""
        ordered = posting_order(questions)
        ids = {question.id for question in ordered}
        if len(ids) < len(ordered):
            raise DupqError(f"Forum {name} repeats an id. Give every question its own.")
        given = {*links, *((q.id, original) for q in ordered for original in q.duplicate_of)}
        kept = tuple(sorted((a, b) for a, b in given if a != b and a in ids and b in ids))
        outside = tuple(sorted((a, b) for a, b in given if a != b and not {a, b} <= ids))
        return cls(name, ordered, kept, frozenset(query_only), len(given) - len(kept), outside)

    @cached_property
    def by_id(self) -> Mapping[str, Question]:
        return {question.id: question for question in self.questions}

    def groups(self) -> list[tuple[str, ...]]:
        """The sets of questions that duplicate links connect, directly or through others."""
        neighbours = defaultdict(list)
        for duplicate, original in self.links:
            neighbours[duplicate].append(original)
            neighbours[original].append(duplicate)
        groups = []
        for start in sorted(neighbours):
            members, frontier = [], [start]
            while frontier:
                if (member := frontier.pop()) in neighbours:
                    members.append(member)
                    frontier += neighbours.pop(member)
            if members:
                groups.append(tuple(sorted(members)))
        return groups

    def task(self, candidates: str = "all") -> RankingTask:
        """Rank, for each duplicate, `all` other questions or only those posted `earlier`."""
        check_candidate_rule(candidates)
        earlier = candidates == "earlier"
        listed: list[Question] = []
        listed_before = {}
        for question in self.questions:
            listed_before[question.id] = len(listed)
            if question.id not in self.query_only:
                listed.append(question)
        originals = defaultdict(list)
        for duplicate, original in self.links:
            position = listed_before[original]
            too_new = earlier and position >= listed_before[duplicate]
            if not too_new and original not in self.query_only:
                originals[duplicate].append(position)
        queries = [question for question in self.questions if question.id in originals]
        return RankingTask(
            self.name,
            queries,
            listed,
            relevant=[sorted(originals[query.id]) for query in queries],
            limits=[listed_before[query.id] for query in queries] if earlier else None,
            selves=[-1 if q.id in self.query_only else listed_before[q.id] for q in queries],
        )


@dataclass(frozen=True)
class AnswerSet:
    """An answer data set's splits. In triggering data, some questions have no right answer."""

    test: RankingTask
    dev: RankingTask | None = None
    train: RankingTask | None = None


def check_candidate_rule(candidates: str) -> None:
    if candidates not in CANDIDATE_RULES:
        raise DupqError(f"Unknown candidate rule {candidates!r}. Use all or earlier.")


def id_order(identifier: str) -> tuple[str, str]:
    """A sort key under which ZF-9 comes before ZF-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), identifier), identifier


def posting_order(questions: Iterable[Question]) -> tuple[Question, ...]:
    """Sort by date, then by id. A question without a date stays behind the id before its own."""
    dated, date = [], datetime.min
    for question in sorted(questions, key=lambda question: id_order(question.id)):
        date = question.date or date
        dated.append((date, question))
    return tuple(question for _, question in sorted(dated, key=lambda entry: entry[0]))
