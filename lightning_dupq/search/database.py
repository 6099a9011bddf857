"""An index's posts, links, verdicts and added rows, in SQLite. All its SQL is here."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lightning_dupq.corpus import Link, Question
from lightning_dupq.search.results import Verdict

# `posts` is only appended to, and a removed post is overwritten in place with zeros. Deleting
# would move other posts between pages, which leaves copies that `secure_delete` does not reach.
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE posts (
    row INTEGER PRIMARY KEY, id TEXT NOT NULL, title, date, author, status, resolution, closed,
    component, labels, url, duplicate_of, body
);
CREATE TABLE current (id TEXT PRIMARY KEY, row INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE removed (row INTEGER PRIMARY KEY);
CREATE TABLE added_rows (row INTEGER, view TEXT, data BLOB NOT NULL, PRIMARY KEY (row, view));
CREATE TABLE links (duplicate TEXT, original TEXT, PRIMARY KEY (duplicate, original)) WITHOUT ROWID;
CREATE TABLE verdicts (
    pair TEXT PRIMARY KEY, id TEXT NOT NULL, other TEXT NOT NULL, duplicate INTEGER, made TEXT
);
CREATE TABLE format_1_ids (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""
FIELDS = (
    "title", "date", "author", "status", "resolution", "closed", "component", "labels", "url",
    "duplicate_of", "body",
)  # fmt: skip
_DATES, _LISTS = ("date", "closed"), ("labels", "duplicate_of")
_ERASE = ", ".join(f"{name} = zeroblob(length(CAST({name} AS BLOB)))" for name in FIELDS)
_LOCK_SECONDS = 120  # locks are held only while a change is written out, or a few rows are read

VerdictRow = tuple[str, str, str, bool | None, str]  # as the table has it; None is an undo


class Database:
    """One connection. Its caller keeps two threads from using it at once."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._run = connection, connection.execute
        # Without spilling, a long change keeps readers out only while it is committed.
        for pragma in ("secure_delete = ON", "cache_spill = OFF", "synchronous = EXTRA"):
            self._run(f"PRAGMA {pragma}")

    @classmethod
    def create(cls, path: Path | None = None) -> "Database":
        """A new file, or without a path, a database in memory."""
        database = cls(_connect(path, "rwc"))
        database._connection.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        return database

    @classmethod
    def open(cls, path: Path) -> "Database":
        return cls(_connect(path, "rw"))

    def copy_to_memory(self) -> "Database":
        copy = _connect(None, "rwc")
        self._connection.backup(copy)
        return Database(copy)

    def close(self) -> None:
        """A change that was not committed is dropped."""
        self._connection.close()

    def begin(self) -> None:
        self._run("BEGIN")

    def commit(self) -> None:
        self._run("COMMIT")

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def roll_back(self) -> None:
        self._connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The block sees one state, and changes all or nothing. It may be inside another."""
        self._run("SAVEPOINT block")
        try:
            yield
            self._run("RELEASE block")
        except BaseException:
            if self.in_transaction:  # a full disk has rolled it back already
                self._run("ROLLBACK TO block")
                self._run("RELEASE block")
            raise

    def setting(self, name: str) -> Any:
        found = self._run("SELECT json FROM settings WHERE name = ?", (name,)).fetchone()
        return found and json.loads(found[0])

    def set(self, name: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def rows_of(self, ids: Iterable[str]) -> dict[str, int]:
        """Of those ids that the index holds."""
        query = "SELECT id, row FROM current WHERE id = ?"
        return dict(found for post_id in ids for found in self._run(query, (post_id,)))

    def current(self) -> dict[str, int]:
        """Every post's row, by id."""
        return dict(self._run("SELECT id, row FROM current"))

    def post(self, row: int) -> Question | None:
        """None if it has been removed or replaced."""
        query = "SELECT * FROM posts WHERE row = ?1 AND ?1 NOT IN (SELECT row FROM removed)"
        if (found := self._run(query, (int(row),)).fetchone()) is None:
            return None
        fields = dict(zip(FIELDS, found[2:], strict=True))
        fields |= {name: fields[name] and datetime.fromisoformat(fields[name]) for name in _DATES}
        fields |= {name: json.loads(fields[name]) if fields[name] else () for name in _LISTS}
        return Question(found[1], **fields)

    def ids(self, rows: Iterable[int]) -> list[str]:
        query = "SELECT id FROM posts WHERE row = ?"
        return [self._run(query, (int(row),)).fetchone()[0] for row in rows]

    def values(self, name: str) -> Iterator[tuple[int, str]]:
        """(row, value) for the posts that have this field. A list gives one for each entry."""
        assert name in ("id", *FIELDS)
        query = f"SELECT row, {name} FROM posts WHERE typeof({name}) = 'text' AND {name} != ''"
        for row, value in self._run(query):
            for entry in json.loads(value) if name in _LISTS else [value]:
                yield row, entry

    def append(self, posts: Iterable[Question], first_row: int) -> None:
        records = ((row, post.id, *_cells(post)) for row, post in enumerate(posts, first_row))
        marks = ", ".join("?" * (2 + len(FIELDS)))
        self._connection.executemany(f"INSERT INTO posts VALUES ({marks})", records)
        self._run("INSERT INTO current SELECT id, row FROM posts WHERE row >= ?", (first_row,))

    def erase(self, rows: Iterable[int]) -> None:
        for row in rows:
            self._run("DELETE FROM current WHERE id = (SELECT id FROM posts WHERE row = ?)", (row,))
            self._run(f"UPDATE posts SET {_ERASE} WHERE row = ?", (row,))
            self._run("INSERT INTO removed VALUES (?)", (row,))

    def removed(self) -> list[int]:
        return [row for (row,) in self._run("SELECT row FROM removed")]

    def append_rows(self, packed: Mapping[str, Sequence[bytes]], first_row: int) -> None:
        for view, rows in packed.items():
            records = ((row, view, data) for row, data in enumerate(rows, first_row))
            self._connection.executemany("INSERT INTO added_rows VALUES (?, ?, ?)", records)

    def added_rows(self, first_row: int) -> dict[str, list[bytes]]:
        packed = defaultdict(list)
        query = "SELECT view, data FROM added_rows WHERE row >= ? ORDER BY row"
        for view, data in self._run(query, (first_row,)):
            packed[view].append(data)
        return packed

    def links(self) -> list[Link]:
        """The tracker's, including those to posts that are not here."""
        return self._run("SELECT * FROM links").fetchall()

    def add_links(self, links: Iterable[Link]) -> None:
        self._connection.executemany("INSERT OR IGNORE INTO links VALUES (?, ?)", links)

    def remove_links(self, links: Iterable[Link]) -> None:
        query = "DELETE FROM links WHERE duplicate = ? AND original = ?"
        self._connection.executemany(query, links)

    def linked_rows(self) -> list[tuple[int, int]]:
        return self._run(
            "SELECT a.row, b.row FROM links JOIN current a ON a.id = duplicate "
            "JOIN current b ON b.id = original"
        ).fetchall()

    def judged_rows(self) -> list[tuple[int, int, int]]:
        """(row, the other's row, 1 for a duplicate or 0)"""
        return self._run(
            "SELECT a.row, b.row, duplicate FROM verdicts JOIN current a ON a.id = verdicts.id "
            "JOIN current b ON b.id = other WHERE duplicate IS NOT NULL"
        ).fetchall()

    def verdicts(self) -> list[Verdict]:
        rows = self.verdict_rows()
        return [Verdict(a, b, bool(same), made) for _, a, b, same, made in rows if same is not None]

    def verdict_rows(self) -> list[VerdictRow]:
        """Undone ones too, so that saving over an older copy of the index does not revive them."""
        return self._run("SELECT * FROM verdicts ORDER BY made").fetchall()

    def mark(self, post_id: str, other: str, duplicate: bool | None, made: str = "") -> None:
        made = made or datetime.now(UTC).isoformat(timespec="microseconds")
        row = json.dumps(sorted([post_id, other])), post_id, other, duplicate, made
        self._run("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?)", row)

    def merge_verdicts(self, rows: Iterable[VerdictRow]) -> None:
        """Of two verdicts on one pair, the later stands."""
        self._connection.executemany(
            "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
            "(id, other, duplicate, made) = (excluded.id, excluded.other, excluded.duplicate, "
            "excluded.made) WHERE excluded.made > made",
            rows,
        )

    def rename_in_labels(self, names: Mapping[str, str]) -> None:
        """Give the links and verdicts new ids for old ones."""
        links, verdicts = self.links(), self.verdict_rows()
        self._run("DELETE FROM links")
        self._run("DELETE FROM verdicts")
        self.add_links((names.get(a, a), names.get(b, b)) for a, b in links)
        for _, post_id, other, duplicate, made in verdicts:
            self.mark(names.get(post_id, post_id), names.get(other, other), duplicate, made)

    def format_1_ids(self) -> list[str]:
        """The ids that were chosen by the readers of format 1, and not confirmed since."""
        return [post_id for (post_id,) in self._run("SELECT id FROM format_1_ids")]

    def flag_format_1(self, ids: Iterable[str], flagged: bool) -> None:
        add, drop = "INSERT INTO format_1_ids VALUES (?)", "DELETE FROM format_1_ids WHERE id = ?"
        self._connection.executemany(add if flagged else drop, ((post_id,) for post_id in ids))

    def copy_from(self, source: "Database", rows: Iterable[int]) -> None:
        """Fill this new database from `source`, with its posts at `rows` numbered from 0."""
        self._run("PRAGMA cache_spill = ON")  # nobody reads it yet
        with self.transaction():
            self.append((post for row in rows if (post := source.post(row))), 0)
            self.add_links(source.links())
            self.merge_verdicts(source.verdict_rows())
            self.flag_format_1(source.format_1_ids(), True)
            for name, text in source._run("SELECT * FROM settings"):
                self.set(name, json.loads(text))
        self._run("PRAGMA cache_spill = OFF")


def _connect(path: Path | None, mode: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode={mode}" if path else ":memory:"
    return sqlite3.connect(
        address, _LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _cells(post: Question) -> Iterator[str | None]:
    for name in FIELDS:
        value = getattr(post, name)
        if name in _DATES:
            yield value and value.isoformat()
        elif name in _LISTS:
            yield json.dumps(value, ensure_ascii=False) if value else ""
        else:
            yield value
