"""Decoded documents from JSON, XML and Parquet, each with its place for messages."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers import expat

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files, trackers

# Characters that XML forbids and exports hold anyway, raw or as references.
ILLEGAL_IN_XML = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#x0{0,3}(?:[0-8BCEF]|1[0-9A-F]|FFF[EF]|D[89A-F][0-9A-F]{2});"
    r"|&#0{0,3}(?:[0-8]|1[124-9]|2\d|3[01]);",
    re.IGNORECASE,
)
TRACKER_XML_ROOTS = ("rss", "bugzilla", "issues", "tickets", "mantis")
_GAP = re.compile(r"[\s,\ufeff\x1e]*+")


def json_documents(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """One document, one a line, or pages joined end to end. Integers stay text, as ids must."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # json keeps the last of two equal keys, which would lose a question keyed by its id.
        content = dict(pairs)
        if len(content) < len(pairs):
            key = next(
                k for (k, _), first in zip(pairs, [*content, None], strict=False) if k != first
            )
            raise DupqError(f"{path}: the key {key!r} is repeated. Remove one of the two.")
        return content

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats, parse_int=str, strict=False)
    one_a_line = not files.plain_name(path).endswith(".json")
    start = _after_gap(text, 0)
    line = first_line = 1 + text.count("\n", 0, start)
    while start < len(text):
        try:
            content, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut off shows its fault only on the next one.
            raise DupqError(
                f"{path}, line {line if one_a_line else error.lineno}: not valid JSON "
                f"({error.msg}). Mend the line or export the file again."
            ) from error
        except RecursionError as error:
            raise DupqError(
                f"{path}: JSON is nested past Python's recursion limit. Export flat records."
            ) from error
        following = _after_gap(text, end)
        alone = line == first_line and following == len(text) and not one_a_line
        yield str(path) if alone else f"{path}, line {line}", content
        one_a_line = text.find("\n", start, end) < 0
        line += text.count("\n", start, following)
        start = following


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


@dataclass
class _Element:
    children: dict[str, Any]  # and attributes
    first_text: int  # where its text starts among the document's pieces of text
    is_leaf: bool = True
    has_own_text: bool = False


class _XmlContent:
    """Builds what the same data would be in JSON. An element's text goes under "text"."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open = [_Element({}, 0)]
        self._texts: list[str] = []
        self._has_posts = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._open) > files.MAX_NESTING:
            raise DupqError(
                f"{self._path}: XML is nested over {files.MAX_NESTING} levels. Export flat records."
            )
        self._open[-1].is_leaf = False
        self._open.append(_Element(dict(attributes), len(self._texts)))

    def text(self, text: str) -> None:
        if self._open[-1].children.get("encoding") != "base64":  # Bugzilla's attachments
            self._texts.append(text)
            self._open[-1].has_own_text |= not text.isspace()

    def end(self, tag: str) -> None:
        element = self._open.pop()
        value: Any = element.children
        if element.is_leaf or element.has_own_text:
            text = "".join(self._texts[element.first_text :])
            if not value:
                value = text
            elif element.has_own_text:  # <reporter name="Ann">ann</reporter>
                value = value | {"text": text}
        siblings = self._open[-1].children
        if isinstance(siblings.get(tag), list):
            siblings[tag].append(value)
        elif tag in siblings:
            siblings[tag] = [siblings[tag], value]
            self._has_posts |= isinstance(value, dict)
        elif (
            trackers.name_key(tag) in trackers.LISTS and not element.is_leaf and len(self._open) > 1
        ):
            siblings[tag] = [value]  # a list of posts stays one when it has a single post
            self._has_posts = True
        else:
            siblings[tag] = value

    def refuse_entity(self, name: str, *details: object) -> None:
        raise DupqError(
            f"{self._path} declares the entity {name[:40]!r} in its DOCTYPE, which no tracker's "
            "export does. Remove it."
        )

    def result(self) -> Any:
        [(root, content)] = self._open[0].children.items()
        return [] if root in TRACKER_XML_ROOTS and not self._has_posts else content


def xml_document(text: str, path: Path) -> tuple[str, Any]:
    """An XML file's content. Nothing is fetched, and no entity is expanded."""
    content = _XmlContent(path)
    parser = expat.ParserCreate()
    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler = content.start
    parser.CharacterDataHandler = content.text
    parser.EndElementHandler = content.end
    parser.EntityDeclHandler = content.refuse_entity
    try:
        parser.Parse(ILLEGAL_IN_XML.sub(" ", text).lstrip(), True)
    except expat.ExpatError as error:
        raise DupqError(
            f"{path}, line {error.lineno}: malformed or cut-off XML "
            f"({expat.ErrorString(error.code)}). Mend the line or export the file again."
        ) from error
    return str(path), content.result()


def parquet_documents(path: Path) -> Iterator[tuple[str, Any]]:
    """Each row as an object."""
    import pyarrow  # slow to import, and only this format needs it
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        files.check_expansion(path, size)
        files.check_size(path, size)
        count, size = 0, 0
        for batch in table.iter_batches(64):  # the metadata counts a repeated value only once
            files.check_expansion(path, size := size + batch.nbytes)
            for record in batch.to_pylist():
                yield f"{path}, row {(count := count + 1)}", record
    except (OSError, pyarrow.ArrowException) as error:
        raise DupqError(f"{path} is not readable Parquet ({error}). Export it again.") from error
