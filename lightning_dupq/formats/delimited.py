"""Cells from delimited text, with the line that each row starts on."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning_dupq.errors import DupqError
from lightning_dupq.formats import files

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')

Lines = list[tuple[int, list[str]]]  # (line number, cells)


def cell_reader(text: str, delimiter: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_POST_CHARS))
    stream = io.StringIO(text, newline="")
    return csv.reader(stream, delimiter=delimiter, skipinitialspace=True, **dialect)


def has_text(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def split_cells(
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
    reader = cell_reader(text, delimiter, **dialect)
    lines, start = [], offset + 1
    try:
        for cells in reader:
            if has_text(cells):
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
