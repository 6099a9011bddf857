"""CQADupStack as first published: `FORUM_questions.json`, in a folder or in `FORUM.zip`."""

import zipfile
import zlib
from pathlib import Path

from lightning_dupq.corpus import Forum
from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files
from lightning_dupq.formats.posts import POSTS, TableOptions, to_questions
from lightning_dupq.formats.records import rows_from_records

_SUFFIX = "_questions.json"


def _source(path: Path) -> Path | None:
    if path.is_dir():
        found = list(path.glob(f"*{_SUFFIX}"))
        return found[0] if len(found) == 1 else None
    return path if path.name.lower().endswith((_SUFFIX, ".zip")) else None


def recognises(path: Path) -> bool:
    return _source(path) is not None


def read(path: Path, name: str, options: TableOptions) -> Forum:
    path = _source(path) or path
    text = _unzip(path) if path.suffix.lower() == ".zip" else files.read_text(path)
    posts = files.parse_json(text, path)
    if not isinstance(posts, dict) or not all(isinstance(post, dict) for post in posts.values()):
        raise DupqError(
            f"{path}: expected CQADupStack's object of questions keyed by id. If this is another "
            f"export, give it a name that does not end in {_SUFFIX}."
        )
    records = ((f"{path}, question {key}", post | {"id": key}) for key, post in posts.items())
    links = [(key, str(other)) for key, post in posts.items() for other in post.get("dups") or ()]
    return Forum.build(name, to_questions(rows_from_records(records, POSTS)), links)


def _unzip(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.filename.endswith(_SUFFIX) and "__MACOSX" not in member.filename:
                    files.check_expansion(path, member.file_size)
                    files.check_size(path, member.file_size)
                    return files.decode(archive.read(member), path)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DupqError(f"{path} is damaged ({error}). Download it again.") from error
    raise DupqError(f"{path} holds no *{_SUFFIX}. If it is another format, unpack it first.")
