"""Rows from JSON, JSON Lines and Parquet."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files
from lightning_dupq.formats.layouts import Layout, Row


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
        yield layout.row(place, values, matches[header])


def json_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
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


def parquet_records(path: Path) -> Iterator[tuple[str, Any]]:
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
