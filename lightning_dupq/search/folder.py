"""An index's folder, which is whole at every moment.

Data files are named by their hash and never change. `index.json` lists the current ones, and
replacing it is the one step that makes a new version count.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from lightning_dupq.errors import DupqError, NewerFormatError
from lightning_dupq.storage import atomic_write, read_versioned_json, write_json

INDEX_FORMAT = 1
_MANIFEST = "index.json"
_DATA_FILE = re.compile(r"[a-z_]+-([0-9a-f]{20})\.(?:safetensors|jsonl)")
_FIX = "Build it again from your export with `dupq index`."

T = TypeVar("T")
Writers = Mapping[str, Callable[[Path], None]]  # by "role.suffix"


def require(folder: Path) -> None:
    if not (folder / _MANIFEST).is_file():
        raise DupqError(
            f"{folder} is not an index. Make one with `dupq index SOURCE --out {folder}`."
        )


def check_destination(folder: Path) -> None:
    """Refuse to replace an `index.json` that is somebody else's, or from a later release."""
    if folder.is_file():
        raise DupqError(f"{folder} is a file. An index is a folder: choose another --out.")
    if not (folder / _MANIFEST).exists():
        return
    try:
        read_versioned_json(folder / _MANIFEST, INDEX_FORMAT, "Choose another --out.")
    except DupqError as error:
        ours = any(map(_DATA_FILE.fullmatch, _names(folder)))
        if isinstance(error, NewerFormatError) or not ours:  # a damaged one may be built again
            raise


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """One writer at a time. The system releases the lock if its holder is killed."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        yield


def write(folder: Path, settings: Mapping[str, Any], writers: Writers) -> None:
    """Call this under the `lock`."""
    files = {}
    for role, writer in writers.items():
        unnamed = folder / f".partial-{role}"
        with atomic_write(unnamed) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode
            writer(scratch)
            scratch.chmod(mode)  # safetensors would let only the owner read it
        files[role] = role.replace(".", f"-{_digest(unnamed)}.")
        unnamed.replace(folder / files[role])
    write_json(folder / _MANIFEST, {"format_version": INDEX_FORMAT, **settings, "files": files})
    for name in set(_names(folder)) - set(files.values()):
        if _DATA_FILE.fullmatch(name) or name.startswith(".partial-"):
            (folder / name).unlink()


def read(folder: Path, reader: Callable[[dict[str, Any], dict[str, Path]], T]) -> T:
    """Readers take no lock. One that a writer overtakes starts again on the new version."""
    require(folder)
    while True:
        manifest = read_versioned_json(folder / _MANIFEST, INDEX_FORMAT, _FIX)
        try:
            return reader(manifest, {r: _verified(folder, n) for r, n in manifest["files"].items()})
        except PermissionError:
            raise
        except (OSError, KeyError, TypeError, ValueError) as error:
            if read_versioned_json(folder / _MANIFEST, INDEX_FORMAT, _FIX) == manifest:
                raise DupqError(f"The index {folder} is damaged ({error}). {_FIX}") from error


def _verified(folder: Path, name: str) -> Path:
    match = _DATA_FILE.fullmatch(name)
    if match is None or _digest(folder / name) != match[1]:
        raise ValueError(f"{name} has changed")
    return folder / name


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:20]


def _names(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir()]
