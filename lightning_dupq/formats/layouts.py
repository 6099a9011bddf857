"""Which of a table's columns hold which field, whatever they are called."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files


class Row(NamedTuple):
    place: str  # file and line, for messages
    cells: Mapping[str, str]
    present: frozenset[str] = frozenset()  # the fields that it has a column for


@dataclass(frozen=True)
class Layout:
    """The fields to read, each with the column names that it goes by, best first."""

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    headerless: Sequence[str] = ()  # the column order, if the format allows no header
    quoted: bool = True  # False where quotation marks are always part of the text
    repeatable: Sequence[str] = ()  # JIRA repeats a column for each link
    lenient: Sequence[str] = ()  # fields that may be lists or objects, and never fail a file
    fix: str = "Rename the columns."

    def match(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each field that the header has, the columns that hold it."""
        keys = [_key(name) for name in header]
        columns = {}
        for name, aliases in self.names.items():
            if best := next((_key(alias) for alias in aliases if _key(alias) in keys), None):
                columns[name] = [column for column, key in enumerate(keys) if key == best]
        return columns

    def accepts(self, header: Sequence[str]) -> bool:
        return self.match(header).keys() >= set(self.required)

    def missing(self, place: object, header: Sequence[str]) -> DupqError:
        wanted = "; ".join(
            f"{name} (named {', '.join(self.names[name][:6])})"
            for name in self.required
            if name not in self.match(header)
        )
        found = ", ".join(header)[:200] or "nothing"
        return DupqError(f"{place}: no column for {wanted}. Found: {found}. {self.fix}")

    def row(self, place: str, values: Sequence[Any], columns: Mapping[str, list[int]]) -> Row:
        cells = dict.fromkeys(self.names, "")
        for name, positions in columns.items():
            if name in self.lenient:
                cells[name] = ", ".join(filter(None, (_name(values[c]) for c in positions)))
                continue
            if name == "id" and isinstance(values[positions[0]], list):
                raise DupqError(f"{place}: the id is a list. Export one record per post.")
            texts = [text for column in positions if (text := _as_text(values[column], place))]
            if len(set(texts)) > 1 and name not in self.repeatable:
                raise DupqError(f"{place}: two columns give the {name}. Remove or rename one.")
            cells[name] = " ".join(dict.fromkeys(texts))
            if len(cells[name]) > files.MAX_POST_CHARS:
                raise files.too_long(place)
        return Row(place, cells, frozenset(columns))


def _name(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_name(item) for item in value if not isinstance(item, list))
    if isinstance(value, dict):
        keys = ("login", "username", "displayName", "name")
        value = next((value[key] for key in keys if isinstance(value.get(key), str)), None)
    return "" if value is None else str(value).strip()


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", name[:200].lower())


def _as_text(value: Any, place: str, depth: int = 0) -> str:
    if depth > files.MAX_NESTING:
        raise DupqError(f"{place}: nested over {files.MAX_NESTING} levels deep. Export plain text.")
    if isinstance(value, dict):  # JIRA Cloud's rich text keeps its words under these two keys
        if value and not value.keys() & {"text", "content", "type"}:
            raise DupqError(f"{place}: expected text and found an object. Export plain text.")
        return _as_text(value.get("text") or value.get("content"), place, depth + 1)
    if isinstance(value, list):
        return " ".join(_as_text(item, place, depth + 1) for item in value).strip()
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value)
    text = "" if value is None else str(value).strip()
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates
