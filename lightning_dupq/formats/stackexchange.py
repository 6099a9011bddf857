"""A Stack Exchange dump, as a folder or a .7z. Only the questions are ever held in memory."""

import codecs
import lzma
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import py7zr
from lxml import etree
from py7zr.io import NullIO, Py7zIO, WriterFactory

from lightning_dupq.corpus import Forum
from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files
from lightning_dupq.formats.posts import POSTS, Link, TableOptions, to_questions
from lightning_dupq.formats.records import rows_from_records

_CHUNK = 2**20
# Characters that XML forbids and dumps hold anyway, raw or as references.
_ILLEGAL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#x0{0,3}(?:[0-8BCEF]|1[0-9A-F]|FFF[EF]|D[89A-F][0-9A-F]{2});"
    r"|&#0{0,3}(?:[0-8]|1[124-9]|2\d|3[01]);",
    re.IGNORECASE,
)


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".7z" or files.find_file(path, "Posts.xml") is not None


def read(path: Path, name: str, options: TableOptions) -> Forum:
    posts: list[tuple[str, dict[str, str]]] = []
    links: list[Link] = []

    def add_post(place: str, row: Mapping[str, str]) -> None:
        if row.get("PostTypeId") == "1":
            wanted = ("Id", "Title", "Body", "CreationDate")
            posts.append((place, {key: row[key] for key in wanted if key in row}))

    def add_link(place: str, row: Mapping[str, str]) -> None:
        if row.get("LinkTypeId") == "3":
            links.append((row.get("PostId", ""), row.get("RelatedPostId", "")))

    streams = {
        "posts.xml": _RowStream(path / "Posts.xml", add_post),
        "postlinks.xml": _RowStream(path / "PostLinks.xml", add_link),
    }
    (_stream_folder if path.is_dir() else _stream_archive)(path, streams)
    if not streams["posts.xml"].size():
        raise DupqError(f"{path} holds no Posts.xml. Pass a whole Stack Exchange dump.")
    for stream in streams.values():
        stream.finish()
    questions = to_questions(rows_from_records(posts, POSTS))
    return Forum.build(name, questions, links)


class _RowStream(NullIO):
    """Takes an XML file's bytes piece by piece, and hands on the attributes of each `<row>`."""

    def __init__(self, path: Path, on_row: Callable[[str, Mapping[str, str]], None]) -> None:
        self._path, self._on_row = path, on_row
        self._parser = etree.XMLPullParser(
            tag="row", encoding="utf-8", resolve_entities=False, huge_tree=True
        )
        self._decoder: codecs.IncrementalDecoder | None = None
        self._unfinished = ""
        self._size = 0

    def size(self) -> int:
        return self._size

    def write(self, s: bytes | bytearray) -> int:
        if self._decoder is None:
            utf16 = s.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            self._decoder = codecs.getincrementaldecoder("utf-16" if utf16 else "utf-8-sig")()
        self._size += len(s)
        for start in range(0, len(s), _CHUNK):
            try:
                text = self._unfinished + self._decoder.decode(s[start : start + _CHUNK])
            except UnicodeError as error:
                raise DupqError(
                    f"{self._path} is not UTF-8 or UTF-16. Save it as UTF-8."
                ) from error
            # Feed whole tags only, so that no character reference is cut in two.
            whole = max(text.rfind("<"), 0)
            self._unfinished = text[whole:]
            if len(self._unfinished) > 2 * files.MAX_POST_CHARS:
                raise files.too_long(str(self._path))
            self._feed(text[:whole])
        return len(s)

    def finish(self) -> None:
        if self._size:
            self._feed(self._unfinished, last=True)

    def _feed(self, text: str, last: bool = False) -> None:
        if "<!DOCTYPE" in text:
            raise DupqError(f"{self._path} has a DOCTYPE, which no dump has. Remove it.")
        try:
            self._parser.feed(_ILLEGAL.sub(" ", text).encode())
            if last:
                self._parser.close()
        except etree.XMLSyntaxError as error:
            raise DupqError(
                f"{self._path}, line {error.lineno}: malformed or cut-off XML ({error.msg}). "
                "Mend the line or download the dump again."
            ) from error
        for _, row in self._parser.read_events():
            self._on_row(f"{self._path}, line {row.sourceline}", row.attrib)
            row.clear()
            while row.getprevious() is not None:
                del row.getparent()[0]


def _stream_folder(folder: Path, streams: Mapping[str, _RowStream]) -> None:
    for name, stream in streams.items():
        if path := files.find_file(folder, name):
            with path.open("rb") as source:
                while chunk := source.read(_CHUNK):
                    stream.write(chunk)


def _stream_archive(path: Path, streams: Mapping[str, _RowStream]) -> None:
    class ToStreams(WriterFactory):  # so that nothing is written to disk
        def create(self, filename: str) -> Py7zIO:
            return streams[Path(filename).name.lower()]

    try:
        with path.open("rb") as source, py7zr.SevenZipFile(source) as archive:
            files.check_expansion(path, sum(member.uncompressed for member in archive.list()))
            wanted = [name for name in archive.getnames() if Path(name).name.lower() in streams]
            archive.extract(targets=wanted, factory=ToStreams())
    except (py7zr.exceptions.ArchiveError, lzma.LZMAError, OSError, EOFError) as error:
        raise DupqError(f"{path} is damaged ({error}). Download it again.") from error
