"""Questions and duplicate links from rows: the step that every forum reader ends with."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.formats.dates import parse_dates
from lightning_dupq.formats.layouts import Layout, Row
from lightning_dupq.formats.tables import read_rows
from lightning_dupq.text.cleaning import clean_body, clean_title

log = logging.getLogger(__name__)

Link = tuple[str, str]

# JIRA and `gh` export an internal id too. The one that people quote comes first.
POSTS = Layout(
    names={
        "id": ("issue key", "key", "number", "bug id", "id", "qid", "question id", "post id",
               "issue id", "ticket", "ticket id", "#"),
        "title": ("title", "summary", "short desc", "subject", "question"),
        "body": ("body", "description", "text", "content", "answer"),
        "date": ("created", "created at", "creation date", "creation time", "creation ts",
                 "opened", "open date", "date created", "created on", "date"),
        "duplicate_of": ("duplicate of", "dupe of", "dup id", "outward issue link (duplicate)"),
        "author": ("author", "reporter", "creator", "user"),
        "status": ("status", "state", "bug status"),
        "resolution": ("resolution", "state reason"),
        "closed": ("closed", "closed at", "resolved", "resolution date", "cf last resolved"),
        "component": ("component", "components", "component/s"),
        "labels": ("labels", "tags", "keywords"),
        "url": ("html url", "web url", "url"),
    },
    required=("id", "title"),
    repeatable=("duplicate_of",),
    lenient=("author", "status", "resolution", "closed", "component", "labels", "url"),
    fix="Rename the column, or name it with --columns id=NAME,title=NAME.",
)  # fmt: skip
_LINKS = Layout(
    names={
        "duplicate": ("qid", "query-id", "duplicate"),
        "original": ("rqid", "corpus-id", "original"),
        "score": ("score",),
    },
    required=("duplicate", "original"),
    headerless=("duplicate", "original"),
)


@dataclass(frozen=True)
class TableOptions:
    """What a user can say about a table: other column names, and the spelling of its dates."""

    columns: Mapping[str, str] = field(default_factory=dict)
    date_format: str | None = None
    remembered: Mapping[str, str] = field(default_factory=dict)  # preferred, but not required

    def layout(self) -> Layout:
        if unknown := sorted(self.columns.keys() - POSTS.names.keys()):
            raise DupqError(f"Unknown field {unknown[0]!r}. Use {', '.join(POSTS.names)}.")
        names = {
            name: (self.remembered[name], *usual) if name in self.remembered else usual
            for name, usual in POSTS.names.items()
        }
        names = {**names, **{name: (column,) for name, column in self.columns.items()}}
        return replace(POSTS, names=names, required=(*POSTS.required, *self.columns))


def _id(cell: str) -> str:
    """A data frame writes a column of numbers with gaps as 12.0."""
    return cell[:-2] if re.fullmatch(r"\d+\.0", cell) else cell


def to_questions(rows: Iterable[Row], date_format: str | None = None) -> list[Question]:
    """Cleaned questions, each with the originals that its `duplicate_of` cell gives."""
    places: dict[str, str] = {}
    kept = []
    for row in rows:
        identifier = _id(row.cells["id"])
        if not identifier:
            raise DupqError(f"{row.place}: the id is empty. Fill it in or remove the row.")
        if identifier in places:
            raise DupqError(
                f"{row.place}: the id {identifier[:60]!r} is repeated from {places[identifier]}. "
                "Give every question its own id."
            )
        places[identifier] = row.place
        kept.append(row)
    dates = parse_dates([row.cells["date"] for row in kept], list(places.values()), date_format)
    closings: list[datetime | None] = [None] * len(kept)
    try:
        closings = parse_dates(
            [r.cells["closed"] for r in kept], list(places.values()), date_format
        )
    except DupqError as error:
        log.warning("Leaving out the closing dates. %s", error)
    shared: dict[frozenset[str], frozenset[str]] = {}
    questions = []
    for (_, cells, present), date, closed in zip(kept, dates, closings, strict=True):
        cleared = frozenset(name for name in present if not cells[name])
        questions.append(
            Question(
                _id(cells["id"]),
                clean_title(cells["title"]),
                clean_body(cells["body"]),
                date,
                author=cells["author"],
                status=cells["status"],
                resolution=cells["resolution"],
                closed=closed,
                component=cells["component"],
                labels=tuple(filter(None, map(str.strip, cells["labels"].split(",")))),
                url="" if "//api." in cells["url"] else cells["url"],
                duplicate_of=tuple(map(_id, re.findall(r"[^\s,;#]+", cells["duplicate_of"]))),
                cleared=shared.setdefault(cleared, cleared),
            )
        )
    return questions


def read_links(path: Path | None) -> Iterator[Link]:
    """(duplicate, original) rows. A forum without such a file has no labels."""
    for place, cells, _ in read_rows(path, _LINKS) if path else ():
        if not cells["duplicate"] or not cells["original"]:
            raise DupqError(f"{place}: a link needs two ids. Fill it in or remove the row.")
        if cells["score"] not in ("0", "0.0"):
            yield _id(cells["duplicate"]), _id(cells["original"])
