"""Users' text that goes into a spreadsheet, a Markdown page or a terminal stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lightning_dupq.console import printable
from lightning_dupq.storage import atomic_write

__all__ = ["markdown_table", "printable", "write_csv"]

# An underscore between two letters, as in batch_size, never marks emphasis.
_MARKDOWN = re.compile(r"[\\|<>`*\[&~$]|(?<![^\W_])_|_(?![^\W_])")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose cells show as they were written.

    Args:
        header: The column names.
        rows: The cells.
    """

    def line(cells: Sequence[str]) -> str:
        escaped = (_MARKDOWN.sub(r"\\\g<0>", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, bom: bool = False
) -> None:
    """Write UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Args:
        path: The file, which is replaced atomically.
        header: The column names.
        rows: The cells.
        bom: Start with a byte order mark, without which Excel garbles accents.
    """
    encoding = "utf-8-sig" if bom else "utf-8"

    def inert(cell: object) -> object:
        formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if formula else cell

    with atomic_write(path) as scratch, scratch.open("w", encoding=encoding, newline="") as stream:
        # Quoted, a cell stays whole where the spreadsheet splits on semicolons too.
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        stream.write(",".join(header) + "\r\n")
        writer.writerows([inert(cell) for cell in row] for row in rows)
