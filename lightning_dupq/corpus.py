"""The data model: frozen values without I/O. Every task is "rank candidates for a query"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from lightning_dupq.errors import DupqError

CANDIDATE_RULES = ("all", "earlier")


@dataclass(frozen=True, slots=True)
class Question:
    """A post. An answer has the same shape, with its text as the title. Dates become naive UTC."""

    id: str
    title: str
    body: str = ""
    date: datetime | None = None

    def __post_init__(self) -> None:
        if self.date is not None and self.date.tzinfo is not None:
            object.__setattr__(self, "date", self.date.astimezone(UTC).replace(tzinfo=None))

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.body}".strip()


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
    """Questions in posting order, and (duplicate id, original id) links. Make one with `build`."""

    name: str
    questions: tuple[Question, ...]
    links: tuple[tuple[str, str], ...] = ()
    query_only: frozenset[str] = frozenset()  # BEIR keeps its queries out of the candidates
    dropped_links: int = field(default=0, compare=False)

    @classmethod
    def build(
        cls,
        name: str,
        questions: Iterable[Question],
        links: Iterable[tuple[str, str]] = (),
        query_only: Iterable[str] = (),
    ) -> "Forum":
        """Sort everything, and drop links to self or to a question that is not there."""
        ordered = posting_order(questions)
        ids = {question.id for question in ordered}
        if len(ids) < len(ordered):
            raise DupqError(f"Forum {name} repeats an id. Give every question its own.")
        given = set(links)
        kept = sorted((a, b) for a, b in given if a != b and a in ids and b in ids)
        return cls(name, ordered, tuple(kept), frozenset(query_only), len(given) - len(kept))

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
