"""Rows with named fields from CSV, TSV, JSON, JSON Lines or Parquet, as people save them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files
from lightning_dupq.formats.delimited import cell_reader, has_text, split_cells

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
_DELIMITERS = "\t,;|"
_HEADER_SEARCH_ROWS = 30


class Row(NamedTuple):
    place: str  # file and line, for messages
    cells: Mapping[str, str]


@dataclass(frozen=True)
class Layout:
    """The fields to read, each with the column names that it goes by, best first."""

    names: Mapping[str, Sequence[str]]
    required: Sequence[str]
    headerless: Sequence[str] = ()  # the column order, if the format allows no header
    quoted: bool = True  # False where quotation marks are always part of the text
    repeatable: Sequence[str] = ()  # JIRA repeats a column for each link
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


def read_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """Every row that is not empty. A field that the file lacks is the empty string."""
    name = files.plain_name(path)
    if name.endswith(".parquet"):
        return rows_from_records(_parquet_records(path), layout)
    text = files.read_text(path)
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return rows_from_records(_json_records(text, path), layout)
    return _delimited_rows(text, path, layout)


def rows_from_records(records: Iterable[tuple[str, Any]], layout: Layout) -> Iterator[Row]:
    """Rows from (place, JSON object) pairs."""
    matches: dict[tuple[str, ...], dict[str, list[int]]] = {}
    for place, record in records:
        if not isinstance(record, dict):
            raise DupqError(f"{place}: expected an object with named fields. Mend or remove it.")
        if isinstance(record.get("fields"), dict):  # JIRA's REST API
            record = record["fields"] | record
        header, values = tuple(record), list(record.values())
        if all(value in (None, "") for value in values):
            continue
        if header not in matches:
            if not layout.accepts(header):
                raise layout.missing(place, header)
            matches[header] = layout.match(header)
        yield _row(place, values, matches[header], layout)


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", name[:200].lower())


def _row(
    place: str, values: Sequence[Any], columns: Mapping[str, list[int]], layout: Layout
) -> Row:
    cells = dict.fromkeys(layout.names, "")
    for name, positions in columns.items():
        if name == "id" and isinstance(values[positions[0]], list):
            raise DupqError(f"{place}: the id is a list. Export one record per post.")
        texts = [text for column in positions if (text := _as_text(values[column], place))]
        if len(set(texts)) > 1 and name not in layout.repeatable:
            raise DupqError(f"{place}: two columns give the {name}. Remove or rename one.")
        cells[name] = " ".join(dict.fromkeys(texts))
        if len(cells[name]) > files.MAX_POST_CHARS:
            raise files.too_long(place)
    return Row(place, cells)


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


def _json_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    if re.match(r"\s*+\{[^\n]*\}[ \t\r]*+\n\s*+\{", text) or not text.strip():
        for number, line in enumerate(text.split("\n"), start=1):
            if line.strip():
                yield f"{path}, line {number}", files.parse_json(line, path, number)
        return
    if not files.plain_name(path).endswith(".json") and text.lstrip().startswith("{"):
        files.parse_json(text.lstrip().partition("\n")[0], path)  # blame the line at fault
    content = files.parse_json(text, path)
    if isinstance(content, dict):
        wrappers = ("issues", "bugs", "items", "data", "questions", "posts")
        lists = (content[key] for key in wrappers if isinstance(content.get(key), list))
        content = next(lists, [content])
    for number, record in enumerate(content if isinstance(content, list) else [content], start=1):
        yield f"{path}, record {number}", record


def _parquet_records(path: Path) -> Iterator[tuple[str, Any]]:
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


def _delimited_rows(text: str, path: Path, layout: Layout) -> Iterator[Row]:
    delimiter, header_line, header = _find_header(text, path, layout)
    columns = layout.match(header)
    width = max(column for column, name in enumerate(header) if name.strip()) + 1
    for number, cells in split_cells(text, path, delimiter, header_line, width, layout.quoted):
        if len(cells) < width or any(map(str.strip, cells[len(header) :])):
            raise DupqError(
                f"{path}, line {number}: expected {width} cells ({', '.join(header)[:80]}) and "
                f"found {len(cells)}. Add the missing separators, or put quotation marks around "
                "text that holds a separator or a line break."
            )
        if cells != header:  # exports joined end to end repeat their header
            yield _row(f"{path}, line {number}", cells, columns, layout)


def _find_header(text: str, path: Path, layout: Layout) -> tuple[str, int, list[str]]:
    """The delimiter, the header's last line (0 if it has none) and the column names."""
    samples = {}
    for delimiter in _DELIMITERS:
        reader = cell_reader(text[: 2**18], delimiter)
        samples[delimiter] = [
            (reader.line_num, cells)
            for cells in islice(filter(has_text, reader), _HEADER_SEARCH_ROWS)
        ]
    headers = [
        (number, delimiter, cells)
        for delimiter, sample in samples.items()
        for number, cells in sample
        if layout.accepts(cells)
    ]
    if headers:
        number, delimiter, cells = min(headers, key=lambda found: found[0])
        return delimiter, number, cells
    if width := len(layout.headerless):
        delimiter = max(
            samples, key=lambda mark: sum(len(cells) == width for _, cells in samples[mark])
        )
        return delimiter, 0, [layout.names[name][0] for name in layout.headerless]
    closest: list[str] = max(
        (cells for sample in samples.values() for _, cells in sample[:5]),
        key=lambda cells: (len(layout.match(cells)), len(cells)),
        default=[],
    )
    raise layout.missing(path, closest)
