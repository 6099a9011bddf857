"""Questions and duplicate links from rows: the step that every forum reader ends with."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lightning_dupq.corpus import Question
from lightning_dupq.errors import DupqError
from lightning_dupq.formats.dates import parse_dates
from lightning_dupq.formats.layouts import Layout, Row
from lightning_dupq.formats.tables import read_rows
from lightning_dupq.text.cleaning import clean_body, clean_title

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
    },
    required=("id", "title"),
    repeatable=("duplicate_of",),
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

    def layout(self) -> Layout:
        if unknown := sorted(self.columns.keys() - POSTS.names.keys()):
            raise DupqError(f"Unknown field {unknown[0]!r}. Use {', '.join(POSTS.names)}.")
        names = {**POSTS.names, **{name: (column,) for name, column in self.columns.items()}}
        return replace(POSTS, names=names, required=(*POSTS.required, *self.columns))


def _id(cell: str) -> str:
    """A data frame writes a column of numbers with gaps as 12.0."""
    return cell[:-2] if re.fullmatch(r"\d+\.0", cell) else cell


def to_questions(
    rows: Iterable[Row], date_format: str | None = None
) -> tuple[list[Question], list[Link]]:
    """Cleaned questions, and the links that their `duplicate_of` cells give."""
    places: dict[str, str] = {}
    texts, dates, links = [], [], []
    for place, cells in rows:
        identifier = _id(cells["id"])
        if not identifier:
            raise DupqError(f"{place}: the id is empty. Fill it in or remove the row.")
        if identifier in places:
            raise DupqError(
                f"{place}: the id {identifier[:60]!r} is repeated from {places[identifier]}. "
                "Give every question its own id."
            )
        places[identifier] = place
        texts.append((identifier, clean_title(cells["title"]), clean_body(cells["body"])))
        dates.append(cells["date"])
        links += [
            (identifier, _id(other)) for other in re.findall(r"[^\s,;#]+", cells["duplicate_of"])
        ]
    parsed = parse_dates(dates, list(places.values()), date_format)
    return [Question(*text, date) for text, date in zip(texts, parsed, strict=True)], links


def read_links(path: Path | None) -> Iterator[Link]:
    """(duplicate, original) rows. A forum without such a file has no labels."""
    for place, cells in read_rows(path, _LINKS) if path else ():
        if not cells["duplicate"] or not cells["original"]:
            raise DupqError(f"{place}: a link needs two ids. Fill it in or remove the row.")
        if cells["score"] not in ("0", "0.0"):
            yield _id(cells["duplicate"]), _id(cells["original"])
