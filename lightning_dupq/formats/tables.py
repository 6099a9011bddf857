"""Rows with named fields from CSV, TSV, JSON, JSON Lines or Parquet, as people save them."""

from collections.abc import Iterator
from pathlib import Path

from lightning_dupq.formats import files
from lightning_dupq.formats.delimited import delimited_rows
from lightning_dupq.formats.layouts import Layout, Row
from lightning_dupq.formats.records import json_records, parquet_records, rows_from_records

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")


def read_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """Every row that is not empty. A field that the file lacks is the empty string."""
    name = files.plain_name(path)
    if name.endswith(".parquet"):
        return rows_from_records(parquet_records(path), layout)
    text = files.read_text(path)
    if name.endswith((".json", ".jsonl", ".ndjson")):
        return rows_from_records(json_records(text, path), layout)
    return delimited_rows(text, path, layout)
