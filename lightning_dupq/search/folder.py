"""An index's folder, which is whole at every moment.

`index.json` names the current files. Small changes are transactions in the database among them.
Large ones write new files, and replacing `index.json` is the one step that makes those count.
"""

import os
import re
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

from filelock import FileLock

from lightning_dupq.errors import DupqError, NewerFormatError
from lightning_dupq.escaping import printable
from lightning_dupq.storage import atomic_write, read_versioned_json, write_json

INDEX_FORMAT = 2
REBUILD = "Build it again from your export with `dupq index`."
_MANIFEST = "index.json"
_DATA_FILE = re.compile(r"[a-z_]+-[0-9a-f]{20}\.(?:safetensors|jsonl|sqlite(?:-journal)?)")
_CHECKED_BYTES = 2**26  # of a larger file only the size is checked, to keep a search quick


class FileEntry(TypedDict):
    """A file that never changes, as `index.json` lists it."""

    name: str
    size: int
    crc32: int


def require(folder: Path) -> None:
    if not (folder / _MANIFEST).is_file():
        raise DupqError(
            f"{folder} is not an index. Make one with `dupq index SOURCE --out {folder}`."
        )


def read_manifest(folder: Path) -> dict[str, Any]:
    require(folder)
    return read_versioned_json(folder / _MANIFEST, INDEX_FORMAT, REBUILD)


def stamp(folder: Path) -> object:
    """It differs whenever `index.json` has been replaced."""
    return (folder / _MANIFEST).read_bytes()


def check_destination(folder: Path) -> None:
    """Refuse a place that cannot be written, or whose `index.json` is not ours to replace."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise DupqError(f"{nearest} is a file. An index is a folder: choose another --out.")
    probe = nearest / f".partial-{uuid.uuid4().hex}"
    try:
        probe.touch()
        probe.unlink(missing_ok=True)
    except OSError as error:
        raise DupqError(
            f"Cannot write in {nearest} ({error.strerror}). Choose another folder."
        ) from error
    if not (folder / _MANIFEST).exists():
        return
    try:
        read_versioned_json(folder / _MANIFEST, INDEX_FORMAT, "Choose another --out.")
    except DupqError as error:
        ours = any(_DATA_FILE.fullmatch(path.name) for path in folder.iterdir())
        if isinstance(error, NewerFormatError) or not ours:  # a damaged one may be built again
            raise


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """One writer at a time. The system releases the lock if its holder is killed."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        yield


@contextmanager
def explained(folder: Path | None) -> Iterator[None]:
    """Turn what SQLite and the disk raise into one line that says what to do."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise DupqError(f"{error.object[:60]!a} is not valid text. Pass it as UTF-8.") from error
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "sqlite_errorname", "")
        if cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise damaged(folder, error) from error
        raise DupqError(
            f"Cannot use the index {folder or 'in memory'} ({printable(str(error))}). It is as it "
            "was. Check the disk's free space and the folder's permissions."
        ) from error


def damaged(folder: Path | None, error: Exception) -> DupqError:
    return DupqError(f"The index {folder} is damaged ({printable(str(error))}). {REBUILD}")


def new_file(folder: Path, role: str, suffix: str) -> Path:
    return folder / f"{role}-{uuid.uuid4().hex[:20]}.{suffix}"


def data_file(folder: Path, name: str) -> Path:
    if not _DATA_FILE.fullmatch(name):
        raise ValueError(f"{name!r} is no name of ours")
    return folder / name


def databases(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.sqlite") if _DATA_FILE.fullmatch(path.name)]


def seal(path: Path) -> FileEntry:
    """Make a finished file last through a power cut, and describe it."""
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())
    return FileEntry(name=path.name, size=path.stat().st_size, crc32=_checksum(path))


def verified(folder: Path, entry: FileEntry) -> Path:
    path = data_file(folder, entry["name"])
    if path.stat().st_size != entry["size"] or _checksum(path) != entry["crc32"]:
        raise ValueError(f"{path.name} has changed")
    return path


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes()) if path.stat().st_size <= _CHECKED_BYTES else 0


@contextmanager
def new_version(folder: Path) -> Iterator[dict[str, Any]]:
    """Under the `lock`: write new files, and name them in the manifest that this yields.

    Afterwards only the files of the old version or those of the new one are left.
    """
    before, manifest = {path.name for path in folder.iterdir()}, dict[str, Any]()
    with atomic_write(folder / _MANIFEST) as scratch:
        try:
            yield manifest
            write_json(scratch, {"format_version": INDEX_FORMAT, **manifest})
            seal(scratch)
        except BaseException:
            _remove_all_but(folder, before)
            raise
    if os.name == "posix":  # the new name must be on the disk before the old files go
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    remove_leftovers(folder, manifest)


def remove_leftovers(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Under the `lock`: the files of earlier versions, and of writers that were killed."""
    names = {entry["name"] for entry in manifest["files"].values()}
    _remove_all_but(folder, {*names, manifest["database"], f"{manifest['database']}-journal"})


def _remove_all_but(folder: Path, kept: set[str]) -> None:
    for path in folder.iterdir():
        ours = _DATA_FILE.fullmatch(path.name) or path.name.startswith(".partial-")
        if ours and path.name not in kept:
            with suppress(OSError):  # Windows keeps a file that a reader has open
                path.unlink()
