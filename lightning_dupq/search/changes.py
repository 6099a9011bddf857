"""Adding, removing and judging posts. Each function changes the database and gives new contents."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime

import numpy as np

from lightning_dupq.corpus import Forum, Link, Question
from lightning_dupq.errors import DupqError
from lightning_dupq.retrieval.catalogue import Place
from lightning_dupq.retrieval.encoders.cached import CHUNK
from lightning_dupq.retrieval.ranker import Ranker
from lightning_dupq.retrieval.timeline import days
from lightning_dupq.search import networks
from lightning_dupq.search.contents import Contents
from lightning_dupq.search.database import FIELDS, Database
from lightning_dupq.search.settings import Recipe, SourceOptions


def first_contents(
    ranker: Ranker, posts: Sequence[Question], links: Iterable[Link], recipe: Recipe
) -> Contents:
    """In memory, for a ranker that was just fitted to these posts."""
    database = Database.create()
    with database.transaction():
        database.append(posts, 0)
        database.add_links(links)
        database.set("recipe", asdict(recipe))
        database.set("source", asdict(SourceOptions()))
        database.set("fitted_on", len(posts))
    return Contents.read(database, ranker)


def links_of(forum: Forum) -> set[Link]:
    """With those to posts that the forum lacks, which the index may hold now or later."""
    return {*forum.links, *forum.outside_links}


def rows_of(contents: Contents, ids: Collection[str]) -> dict[str, int]:
    rows = contents.database.rows_of(ids)
    if missing := [post_id for post_id in ids if post_id not in rows]:
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise DupqError(f"The index has no post {missing[0][:60]!r}{more}. Check the id.")
    return rows


def add(contents: Contents, forum: Forum, prune: bool, yes: bool) -> tuple[Contents, int]:
    """The new contents, and how many posts were encoded. See `Index.add`."""
    database = contents.database
    rows, renamed = _find(database, forum)
    if prune:
        gone = _absent(database, rows)
        if 2 * len(gone) > len(contents.stored) and not yes:
            raise DupqError(
                f"That would remove {len(gone):,} of the index's {len(contents.stored):,} posts. "
                "If the file is the whole tracker, add --yes."
            )
        contents = remove(contents, gone)
    changed: list[Question] = []
    old: dict[str, Question] = {}
    for post in forum.questions:
        known = database.post(rows[post.id]) if post.id in rows else None
        if known is None:
            changed.append(post)
        elif (merged := _merged(known, post)) != known:
            changed.append(merged)
            old[post.id] = known
    if renamed:
        database.rename_in_labels(renamed)
    relinked = _relink(database, forum)
    encoded = _store(contents, changed, old, rows) if changed else 0
    return contents.changed() if changed or relinked else contents, encoded


def _absent(database: Database, rows: Mapping[str, int]) -> dict[str, int]:
    kept = set(rows.values())
    return {post_id: row for post_id, row in database.current().items() if row not in kept}


def _find(database: Database, forum: Forum) -> tuple[dict[str, int], dict[str, str]]:
    """The rows of the posts that are indexed already, and the new ids of those that get one.

    Format 1 took some trackers' internal ids, where the readers now take those that people quote.
    """
    rows = database.rows_of(post.id for post in forum.questions)
    flagged = set(database.format_1_ids()) if forum.former_ids else set()
    renamed = {old: new for new, old in forum.former_ids.items() if old in flagged}
    old_rows = database.rows_of(renamed)
    rows = {post_id: row for post_id, row in rows.items() if post_id not in renamed}
    if taken := [new for new in forum.former_ids if new in rows and new in flagged]:
        raise DupqError(
            f"The index has another post under the id {taken[0][:60]!r}, since it was built with "
            "the tracker's internal ids. Add an export of the whole tracker, or build it again."
        )
    database.flag_format_1(renamed, False)
    return rows | {renamed[old]: row for old, row in old_rows.items()}, renamed


def _merged(known: Question, new: Question) -> Question:
    """An empty field keeps its stored value, unless the new post's source cleared it."""
    kept = [name for name in FIELDS if not getattr(new, name) and name not in new.cleared]
    # A file with statuses but no closing dates must still be able to reopen a post.
    if new.status not in ("", known.status) and not new.is_closed:
        kept = [name for name in kept if name != "closed"]
    return replace(new, **{name: getattr(known, name) for name in kept})


def _relink(database: Database, forum: Forum) -> bool:
    """A post that states its originals replaces its links. Returns whether any changed."""
    stating = {q.id for q in forum.questions if q.duplicate_of or "duplicate_of" in q.cleared}
    given, stored = links_of(forum), set(database.links())
    dropped = {link for link in stored - given if link[0] in stating}
    database.remove_links(dropped)
    database.add_links(given - stored)
    return bool(dropped or given - stored)


def _store(
    contents: Contents,
    posts: Sequence[Question],
    old: Mapping[str, Question],
    rows: Mapping[str, int],
) -> int:
    """Give each post a new row. Only those whose text is new are encoded, and counted."""
    catalogue, database = contents.ranker.catalogue, contents.database
    same_text = [n for n, p in enumerate(posts) if p.id in old and p.text == old[p.id].text]
    vectors = catalogue.encoder_view.take(np.array([rows[posts[n].id] for n in same_text], int))
    encoded = len(posts) - len(same_text)
    reader = replace(
        catalogue.reader, encoder=networks.encoder_for(catalogue.reader.encoder, encoded)
    )
    batch = reader.read(posts, dict(zip(same_text, vectors, strict=True)), cache=encoded >= CHUNK)
    replaced = [rows[post_id] for post_id in old]
    grown = catalogue.without(replaced).added(batch, _places(contents, posts, old, rows))
    database.erase(replaced)
    database.append(posts, catalogue.size)
    database.append_rows(grown.pack(np.arange(catalogue.size, grown.size)), catalogue.size)
    return encoded


def _places(
    contents: Contents,
    posts: Sequence[Question],
    old: Mapping[str, Question],
    rows: Mapping[str, int],
) -> list[Place]:
    """An edited post keeps its place unless its date changed. A new undated one is posted now."""
    entries = contents.stored.timeline.entries
    now = max(days(datetime.now(UTC).replace(tzinfo=None)), entries["time"].max(initial=0))
    places = []
    for serial, post in enumerate(posts, int(entries["serial"].max(initial=-1)) + 1):
        place = now, serial
        if post.id in old:
            place = entries[["time", "serial"]][rows[post.id]].item()
        places.append(place if post.date is None else (days(post.date), place[1]))
    return places


def remove(contents: Contents, rows: Mapping[str, int]) -> Contents:
    """`rows` is by id. Verdicts stay, and count again if a post comes back."""
    if not rows:
        return contents
    database = contents.database
    database.erase(rows.values())
    database.remove_links([link for link in database.links() if link[0] in rows])
    database.flag_format_1(rows, False)
    return contents.changed()


def mark(contents: Contents, post_id: str, other: str, duplicate: bool | None) -> Contents:
    if post_id == other:
        raise DupqError("A verdict is on two different posts. Give another id.")
    if duplicate is not None:
        rows_of(contents, [post_id, other])
    elif not any({*verdict[:2]} == {post_id, other} for verdict in contents.database.verdicts()):
        raise DupqError(f"There is no verdict on {post_id[:60]!r} and {other[:60]!r} to undo.")
    contents.database.mark(post_id, other, duplicate)
    return contents.changed()
