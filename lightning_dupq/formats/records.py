"""Records from decoded JSON or XML: where the list of posts is, and each post's nested keys."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files, trackers
from lightning_dupq.formats.layouts import Record, Schema
from lightning_dupq.formats.trackers import name_key
from lightning_dupq.formats.values import Several

log = logging.getLogger(__name__)

_MAX_DEPTH = 6  # of a key that can be a column, and of the list of posts in a reply
_MAX_ITEMS = 100  # of a list whose keys become columns
_NAME_KEYS = ("name", "Name", "key", "field", "fieldName", "label", "title", "id")
_VALUE_KEYS = ("value", "Value", "values")
_PAGING_KEY = re.compile(r"page|cursor|token|next|prev|expand|status|kind|type|url|self|link|time")


def to_record(place: str, content: dict[str, Any]) -> Record:
    """An object's keys as columns, nested ones as `user.login` and `labels[].name`."""
    columns: dict[str, Any] = {}
    _flatten(content, "", columns, 1)
    return Record(place, tuple(columns), list(columns.values()))


def _flatten(content: dict[str, Any], prefix: str, columns: dict[str, Any], depth: int) -> None:
    for key, value in content.items():
        path = f"{prefix}{key}"
        if "[]" in prefix:
            columns.setdefault(path, Several()).append(value)
        else:
            columns[path] = value
        if depth == _MAX_DEPTH:
            continue
        if isinstance(value, dict):
            _flatten(value, f"{path}.", columns, depth + 1)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            if named := _named_values(value):
                _flatten(named, f"{path}.", columns, depth + 1)
                continue
            for item in value[:_MAX_ITEMS]:
                if isinstance(item, dict):
                    _flatten(item, f"{path}[].", columns, depth + 1)


def _named_values(items: list[Any]) -> dict[str, Any]:
    """[{"name": "State", "value": "Open"}] as {"State": "Open"}."""
    named = {}
    for item in items:
        if isinstance(item, dict) and (held := [key for key in _VALUE_KEYS if key in item]):
            name = next((item[key] for key in _NAME_KEYS if key in item), None)
            name = name.get("name") if isinstance(name, dict) else name
            if isinstance(name, str):
                named[name] = item[held[0]]
    return named


def find_records(documents: Iterable[tuple[str, Any]], schema: Schema) -> Iterator[Record]:
    """The records in JSON documents: each is a record, a list, or a reply that wraps a list.

    Args:
        documents: Each document's place for messages, and its decoded content.
        schema: The columns that tell a record from what wraps it.
    """
    search = _Search(schema)
    place = ""
    for place, content in documents:
        yield from search.records(place, content, 0)
    source = place.rpartition(", line ")[0] or place
    if search.total > search.count:
        log.warning(
            "%s holds %d of the %d posts that the tracker counted. Fetch the other pages too "
            "(by startAt, offset or page), and join them end to end in one file.",
            *(source, search.count, search.total),
        )
    elif search.more:
        log.warning(
            "%s ends with a page that is not the last. Fetch the other pages too, and join them "
            "end to end in one file.",
            source,
        )


class _Search:
    """A walk through one file's documents, which notes what they say about further pages."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.count = 0
        self.total = 0
        self.more = False

    def records(self, place: str, content: Any, depth: int) -> Iterator[Record]:
        if depth > files.MAX_NESTING:
            raise DupqError(
                f"{place}: nested over {files.MAX_NESTING} levels. Export flat records."
            )
        if isinstance(content, list):
            for number, item in enumerate(content, start=1):
                if self._is_refused(item):
                    raise self._refusal(f"{place}, record {number}", content[number - 1 :])
                yield from self.records(f"{place}, record {number}", item, depth + 1)
            return
        if not isinstance(content, dict):
            raise DupqError(f"{place}: expected an object with named fields. Mend or remove it.")
        if all(value in (None, "") for value in content.values()):
            return
        if depth == 0 and (rows := _data_frame_rows(content)) and self._fields(rows):
            yield from self.records(place, rows, depth + 1)
            return
        record = to_record(place, content)
        # A project has an id and a title too, but a post has no list of issues.
        if self._is_record(record) and (depth or not self._lists_posts(content)):
            self.count += 1
            yield record._replace(in_page=depth > 0)
            return
        posts = self._wrapped(place, content)
        if posts is None:
            longest = max(_lists(content).values(), key=len, default=[])
            is_reply = longest and not self._schema.match(record.header).keys() & {"id", "title"}
            raise self._refusal(place, longest if is_reply and depth == 0 else [content])
        self._note_paging(record)
        yield from self.records(place, posts, depth + 1)

    def _is_record(self, record: Record) -> bool:
        return self._schema.accepts(record.header) or self._schema.leaves_out(record)

    def _is_refused(self, item: Any) -> bool:
        """A flat object without the required keys. Its list gives the refusal more examples."""
        if not isinstance(item, dict) or any(isinstance(v, dict | list) for v in item.values()):
            return False
        return any(item.values()) and not self._is_record(to_record("", item))

    def _refusal(self, place: str, items: list[Any]) -> DupqError:
        sample = [to_record(place, item) for item in items[:30] if isinstance(item, dict)]
        header = sample[0].header if sample else ()
        rows = [dict(zip(record.header, record.values, strict=True)) for record in sample]
        return self._schema.missing(place, header, [[row.get(k) for k in header] for row in rows])

    def _lists_posts(self, content: dict[str, Any]) -> bool:
        return any(
            name_key(key) in trackers.LISTS and isinstance(value, list) and self._fields(value)
            for key, value in content.items()
        )

    def _fields(self, items: list[Any], depth: int = 0) -> frozenset[str]:
        """The fields of a list's first post; none if it holds no posts."""
        first = next((item for item in items[:_MAX_ITEMS] if item), None)
        if isinstance(first, list) and depth < _MAX_DEPTH:
            return self._fields(first, depth + 1)
        if not isinstance(first, dict):
            return frozenset()
        if self._is_record(record := to_record("", first)):
            return frozenset(self._schema.match(record.header))
        if depth < 2:  # a list of pages
            for key, inner in _lists(first).items():
                if _rank(key) is not None and (fields := self._fields(inner, depth + 1)):
                    return fields
        return frozenset()

    def _wrapped(self, place: str, content: dict[str, Any]) -> list[Any] | None:
        """The posts that a reply wraps, or None if it is no reply."""
        lists = _lists(content)
        fields = {key: found for key, items in lists.items() if (found := self._fields(items))}
        known = [
            key for key in lists if _rank(key) is not None and (key in fields or not lists[key])
        ]
        if known and (fields or not self._schema.match(tuple(content)).keys() & {"id", "title"}):
            best = min(known, key=lambda key: (_rank(key), key.count(".")))
            alike = [key for key in known if _rank(key) == _rank(best)]
            return [item for key in alike for item in lists[key]]
        if fields:
            most = max(fields.values(), key=len)
            if others := [key for key in fields if fields[key] != most]:
                log.warning("%s: left out the lists %s.", place, ", ".join(others)[:200])
            return [item for key in fields if fields[key] == most for item in lists[key]]
        for inner in (content, *(content[key] for key in content if _rank(key) is not None)):
            if isinstance(inner, dict) and all(isinstance(v, dict) for v in inner.values()):
                keyed = [{"id": key} | post for key, post in inner.items()]
                if self._fields(keyed):
                    return keyed
        return [] if self._is_empty_page(content, lists) else None

    def _is_empty_page(self, content: dict[str, Any], lists: dict[str, list[Any]]) -> bool:
        if not lists or any(lists.values()) or any("error" in key.lower() for key in content):
            return False
        texts = [
            k for k, value in content.items() if isinstance(value, str) and not value.isdigit()
        ]
        is_post = self._schema.match(tuple(content)).keys() & {"id", "title"}
        return not is_post and all(_PAGING_KEY.search(key.lower()) for key in texts)

    def _note_paging(self, reply: Record) -> None:
        self.more = False
        for column, value in zip(reply.header, reply.values, strict=True):
            key = name_key(column.rpartition(".")[2])
            if "[]" in column or isinstance(value, dict | list):
                continue
            if key in trackers.TOTALS and str(value).isdecimal():
                self.total = max(self.total, int(str(value)[:18]))
            elif (key in trackers.MORE_PAGES and value) or (key == "islast" and value is False):
                self.more = True


def _rank(path: str) -> int | None:
    """How surely the key at the end of `path` holds the posts; 0 is the surest."""
    ranks = [
        trackers.LISTS.index(key) for key in map(name_key, path.split(".")) if key in trackers.LISTS
    ]
    return min(ranks) if name_key(path.rpartition(".")[2]) in trackers.LISTS else None


def _may_hold_posts(item: Any) -> bool:
    return item is None or isinstance(item, dict | list)


def _data_frame_rows(content: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of a table that pandas wrote by column, or as a header and lists of cells."""
    header, rows = content.get("columns"), content.get("data", content.get("rows"))
    if isinstance(header, list) and isinstance(rows, list):
        if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, header), row, strict=False)) for row in rows]
        return None
    first = next(iter(content.values()))
    if not isinstance(first, dict) or not first or not all(str(key).isdigit() for key in first):
        return None
    if all(isinstance(cells, dict) and cells.keys() == first.keys() for cells in content.values()):
        return [{name: cells[row] for name, cells in content.items()} for row in first]
    return None


def _lists(content: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, list[Any]]:
    """By path, every list that is empty or holds objects or lists."""
    found: dict[str, list[Any]] = {}
    for key, value in content.items():
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            found |= _lists(value, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, list) and all(map(_may_hold_posts, value[:1])):
            found[f"{prefix}{key}"] = value
    return found
