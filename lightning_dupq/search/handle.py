"""An open index's tie to its folder: following other processes' changes, and saving its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightning_dupq.errors import DupqError
from lightning_dupq.search import folder as index_folder
from lightning_dupq.search import store, upkeep
from lightning_dupq.search.contents import Contents
from lightning_dupq.search.database import Database


class Handle:
    """The current contents of an index, for any number of threads.

    Attributes:
        folder: The one whose changes it follows. None once it is a copy in memory.
        stamp: Of that folder, when the contents were opened.
    """

    def __init__(
        self, contents: Contents, folder: Path | None = None, stamp: object = None
    ) -> None:
        self.contents, self.folder, self.stamp = contents, folder, stamp
        self._edited: Database | None = None  # during an edit, the one with the open transaction
        self._lock = threading.RLock()  # for the database's connection; ranking runs outside it

    @classmethod
    def open(cls, folder: Path) -> "Handle":
        index_folder.require(folder)
        stamp = index_folder.stamp(folder)
        return cls(store.open_contents(folder), folder.absolute(), stamp)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The database is this thread's alone, and its errors are explained."""
        with self._lock, index_folder.explained(self.folder):
            yield

    @contextmanager
    def reading(self) -> Iterator[Contents]:
        """The latest contents. Another process may still change the database during the block."""
        with self.locked():
            if self.folder is not None and self._edited is None:
                if (stamp := index_folder.stamp(self.folder)) != self.stamp:
                    self.contents, self.stamp = store.open_contents(self.folder), stamp
                self.contents = self.contents.updated()
            yield self.contents

    @contextmanager
    def frozen(self) -> Iterator[Contents]:
        """The latest contents, which no other process can change during the block."""
        with self.reading() as contents, contents.database.transaction():
            yield contents.updated()

    @contextmanager
    def changing(self) -> Iterator[Contents]:
        """The block sets `contents`. If it raises, nothing has changed."""
        with self.reading() as contents:
            if self._edited is not None and not self._edited.in_transaction:
                raise DupqError("An earlier error has undone this edit. Begin it again.")
            if self.folder is not None and self._edited is None:
                copy = contents.database.copy_to_memory()
                contents = self.contents = replace(contents, database=copy).updated()
                self.folder = None
            try:
                with contents.database.transaction():
                    yield contents
            except BaseException:
                self.contents = contents
                raise

    @contextmanager
    def transaction(self, folder: Path) -> Iterator[None]:
        """Under the folder's lock: save the block's changes together, or none of them."""
        manifest, before = index_folder.read_manifest(folder), self.contents
        upgrading = manifest["format_version"] < index_folder.INDEX_FORMAT
        with index_folder.explained(folder):
            if not upgrading:
                index_folder.remove_leftovers(folder, manifest)
            before.database.begin()
        self._edited = before.database
        try:
            yield
            with self.changing() as after:  # it refuses if the edit has been undone
                refitted = after.database is not before.database
            with index_folder.explained(folder):
                if after is not before and (upgrading or refitted or after.needs_compacting):
                    store.write(after, folder, None if upgrading else manifest["files"])
                else:
                    before.database.commit()
        except BaseException:
            self.contents = before
            raise
        finally:
            self._edited = None
            before.database.roll_back()

    @contextmanager
    def editor(self) -> Iterator["Handle"]:
        """A second handle inside a `transaction`, so that this one can be searched meanwhile."""
        if (folder := self.folder) is None:
            raise DupqError("This index is a copy in memory. Use `save`, or `Index.edit`.")
        with index_folder.lock(folder):
            with self.reading() as contents:
                editor = Handle(store.reconnected(contents, folder), folder, self.stamp)
            with editor.transaction(folder):
                yield editor
            with self._lock:  # taking over its work spares reading the changes back
                if editor.stamp == self.stamp == index_folder.stamp(folder):
                    self.contents = replace(editor.contents, database=self.contents.database)

    def save(self, folder: Path) -> None:
        explained = partial(index_folder.explained, folder)  # errors name the destination
        with explained(), index_folder.lock(folder), self.frozen() as contents, explained():
            verdicts = store.verdicts_in(folder)
            if set(verdicts) - set(contents.database.verdict_rows()):
                contents = contents.compacted(Database.create())
                contents.database.merge_verdicts(verdicts)
                contents = upkeep.learn(contents.changed())
            store.write(contents, folder)
