"""What a sync has fetched and the index does not hold yet, so that it can go on after a stop."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from lightning_dupq import MINILM
from lightning_dupq.errors import DupqError
from lightning_dupq.storage import check_format
from lightning_dupq.trackers.base import Location, Position, Record

SPOOL_FORMAT = 1
SPOOL_NAME = "sync.sqlite"
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS state (one INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS posts (id TEXT PRIMARY KEY, version TEXT, record TEXT, extra TEXT);
"""


@dataclass(frozen=True)
class BuildOptions:
    """How the first sync builds the index: as the options of `dupq index` with these names."""

    model: str = MINILM
    fast: bool = False
    tune: bool = False
    fusion: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class State:
    """How far a sync has come. Times are those of the tracker's records, in ISO 8601.

    Attributes:
        location: The project.
        options: For building the index.
        start: The index's cursor when this sync began, or None if it fetches everything.
        cursor: Every change before this time is in the index or the spool.
        latest: The latest change that any page has shown.
        next_cursor: The cursor once the current listing has ended.
        position: Where that listing goes on, or None between listings.
        prune: Posts that the tracker no longer lists are to be removed.
    """

    location: Location
    options: BuildOptions
    start: str | None = None
    cursor: str | None = None
    latest: str | None = None
    next_cursor: str | None = None
    position: Position | None = None
    prune: bool = False


class Spool:
    """A database in the index's folder, for a `with` block. It is made by the first `store`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / SPOOL_NAME
        self._connection: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close()
        if isinstance(error, sqlite3.Error):
            raise DupqError(
                f"Cannot use {self._path} ({error}). Check the disk's free space, or delete that "
                "file to fetch its posts again."
            ) from error

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @property
    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self._path)
            self._connection.executescript(_SCHEMA)
        return self._connection

    def state(self) -> State | None:
        if not self._path.exists():
            return None
        if (row := self._database.execute("SELECT json FROM state").fetchone()) is None:
            return None
        stored = json.loads(row[0])
        check_format(stored, SPOOL_FORMAT, self._path, "Delete it.")
        state = stored["state"]
        location, options = Location(**state.pop("location")), BuildOptions(**state.pop("options"))
        return State(location, options, **state)

    def holds(self, post_id: str, version: str) -> bool:
        query = "SELECT 1 FROM posts WHERE id = ? AND version = ?"
        return self._database.execute(query, (post_id, version)).fetchone() is not None

    def store(
        self, state: State, records: Mapping[str, tuple[str, Record]], extras: Mapping[str, Record]
    ) -> None:
        """Keep a page and the state after it, both or neither.

        Args:
            state: Where the sync goes on.
            records: By id, a version that tells a changed record from this one, and the record.
            extras: By id, further fields for a record that is stored now or at another time.
        """
        with self._database as database:
            database.executemany(
                "INSERT INTO posts (id, version, record) VALUES (?, ?, ?) ON CONFLICT (id) "
                "DO UPDATE SET version = excluded.version, record = excluded.record",
                ((key, version, json.dumps(record)) for key, (version, record) in records.items()),
            )
            database.executemany(
                "INSERT INTO posts (id, extra) VALUES (?, ?) ON CONFLICT (id) "
                "DO UPDATE SET extra = excluded.extra",
                ((key, json.dumps(extra)) for key, extra in extras.items()),
            )
            text = json.dumps({"format_version": SPOOL_FORMAT, "state": asdict(state)})
            database.execute("INSERT OR REPLACE INTO state VALUES (1, ?)", (text,))

    def records(self) -> Iterator[Record]:
        query = "SELECT record, extra FROM posts WHERE record IS NOT NULL"
        for record, extra in self._database.execute(query):
            yield json.loads(record) | json.loads(extra or "{}")

    def delete(self) -> None:
        self._close()
        self._path.unlink(missing_ok=True)
