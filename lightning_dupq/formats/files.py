"""Bytes and text from users' files, within stated limits."""

import gzip
import json
import logging
import zlib
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from lightning_dupq.errors import DupqError

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2 * 2**30  # for files read whole; Stack Exchange dumps are streamed
MAX_POST_CHARS = 10_000_000
MAX_NESTING = 100
MAX_EXPANSION = 200  # text packs about 4:1 to 10:1
FREE_EXPANSION_BYTES = 64 * 2**20


def check_expansion(archive: Path, size: int, packed: int | None = None) -> None:
    """`size` bytes came from `packed` bytes of the archive; by default, from all of it."""
    if size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * (packed or archive.stat().st_size)):
        raise DupqError(
            f"{archive} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it yourself and pass the result."
        )


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise DupqError(
            f"{path} holds more than the limit of {MAX_FILE_BYTES // 2**30} GiB. "
            "Export fewer columns or fewer rows."
        )


def too_long(place: str) -> DupqError:
    return DupqError(
        f"{place}: a field is over the limit of {MAX_POST_CHARS:,} characters. Shorten it."
    )


def plain_name(path: Path) -> str:
    """The file's name in lower case and without `.gz`, for telling formats apart."""
    return path.name.lower().removesuffix(".gz")


def find_file(folder: Path, *names: str) -> Path | None:
    """The first of `names` in `folder`, in any letter case, gzipped or not."""
    present = {plain_name(path): path for path in sorted(folder.glob("*"), reverse=True)}
    return next((present[name.lower()] for name in names if name.lower() in present), None)


def require_file(folder: Path, name: str, fix: str) -> Path:
    path = find_file(folder, name)
    if path is None:
        raise DupqError(f"{folder / name} is missing. {fix}")
    return path


def read_text(path: Path) -> str:
    try:
        check_size(path, path.stat().st_size)
        if path.suffix.lower() != ".gz":
            return decode(path.read_bytes(), path)
        data = bytearray()
        with path.open("rb") as packed, gzip.open(packed) as stream:
            while chunk := stream.read(2**22):
                data += chunk
                check_expansion(path, len(data), packed.tell())
                check_size(path, len(data))
    except (OSError, EOFError, zlib.error) as error:
        raise DupqError(
            f"Cannot read {path} ({error}). Check the path, or copy it anew."
        ) from error
    return decode(bytes(data), path)


def decode(data: bytes, path: Path) -> str:
    # Posts quote `charset=` headers, so a declaration may not count. Without "ascii" in the list,
    # the library would not settle for clean UTF-8 at once.
    match = from_bytes(
        data, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
    ).best()
    if match is None:
        raise DupqError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    if match.encoding == "cp1252":
        log.warning("Reading %s as Windows-1252. If letters look wrong, save it as UTF-8.", path)
    return str(match).removeprefix("\ufeff")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # json keeps the last of two equal keys, which would lose a question keyed by its id.
        content: dict[str, Any] = {}
        for key, value in pairs:
            if key in content:
                raise DupqError(f"{path}: the key {key!r} is repeated. Remove one of the two.")
            content[key] = value
        return content

    try:
        return json.loads(text, object_pairs_hook=without_repeats, parse_int=str, strict=False)
    except json.JSONDecodeError as error:
        raise DupqError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). "
            "Mend the line or export the file again."
        ) from error
    except RecursionError as error:
        raise DupqError(
            f"{path}: JSON is nested past Python's recursion limit. Export flat records."
        ) from error
