"""Rows from CSV and its kin, whatever the separator and wherever the header is."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files
from lightning_dupq.formats.layouts import Layout, Row

_DELIMITERS = "\t,;|"
_HEADER_SEARCH_ROWS = 30
_HEAD_CHARS = 2**18
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')

Lines = list[tuple[int, list[str]]]  # (line number, cells)


def delimited_rows(text: str, path: Path, layout: Layout) -> Iterator[Row]:
    delimiter, header_line, header = _find_header(text, path, layout)
    columns = layout.match(header)
    width = max(column for column, name in enumerate(header) if name.strip()) + 1
    for number, cells in _split_cells(text, path, delimiter, header_line, width, layout.quoted):
        if len(cells) < width or any(map(str.strip, cells[len(header) :])):
            raise DupqError(
                f"{path}, line {number}: expected {width} cells ({', '.join(header)[:80]}) and "
                f"found {len(cells)}. Add the missing separators, or put quotation marks around "
                "text that holds a separator or a line break."
            )
        if cells != header:  # exports joined end to end repeat their header
            yield layout.row(f"{path}, line {number}", cells, columns)


def _find_header(text: str, path: Path, layout: Layout) -> tuple[str, int, list[str]]:
    """The delimiter, the header's last line (0 if it has none) and the column names."""
    samples = {delimiter: _head(text, delimiter) for delimiter in _DELIMITERS}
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


def first_row(text: str, path: Path, layout: Layout) -> Row | None:
    """The row below the header, without splitting the rest of the text."""
    delimiter, header_line, header = _find_header(text, path, layout)
    rows = (row for row in _head(text, delimiter) if row[0] > header_line)
    number, cells = next(rows, (0, [""]))
    if len(cells) < len(header) and delimiter not in cells[-1]:  # as after a bare quotation mark
        return None
    return layout.row(f"{path}, line {number}", cells + [""] * len(header), layout.match(header))


def _head(text: str, delimiter: str) -> Lines:
    reader = _cell_reader(text[:_HEAD_CHARS], delimiter)
    rows = islice(filter(_has_text, reader), _HEADER_SEARCH_ROWS)
    return [(reader.line_num, cells) for cells in rows]


def _cell_reader(text: str, delimiter: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_POST_CHARS))
    stream = io.StringIO(text, newline="")
    return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, **dialect)


def _has_text(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def _split_cells(
    text: str, path: Path, delimiter: str, skip: int, width: int, quoted: bool
) -> Lines:
    """The rows below the first `skip` lines, which should have `width` cells each."""
    if skip:
        text = "".join(re.split(r"\r\n|\r|\n", text, maxsplit=skip)[skip:])
    if delimiter != "\t":
        return _parse(text, path, delimiter, skip, strict=True)
    # Research TSV files leave quotation marks bare, while spreadsheets quote as in CSV.
    bare = _parse(text, path, delimiter, skip, quoting=csv.QUOTE_NONE)
    if not quoted:
        return bare
    if all(len(cells) == width for _, cells in bare):
        return [(number, [_unquote(cell) for cell in cells]) for number, cells in bare]
    try:
        return _parse(text, path, delimiter, skip, strict=True)
    except DupqError:
        return bare


def _parse(text: str, path: Path, delimiter: str, offset: int, **dialect: Any) -> Lines:
    reader = _cell_reader(text, delimiter, **dialect)
    lines, start = [], offset + 1
    try:
        for cells in reader:
            if _has_text(cells):
                lines.append((start, cells))
            start = offset + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise files.too_long(f"{path}, line {start}") from error
        raise DupqError(
            f"{path}, line {start}: a quoted cell is not closed properly ({error}). "
            'Close it, and write a quotation mark inside it as "".'
        ) from error
    return lines


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell
