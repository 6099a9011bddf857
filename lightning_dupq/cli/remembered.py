"""Read a further export in the way that an index's first one was read."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_dupq.cli.reading import read_source
from lightning_dupq.errors import DupqError

if TYPE_CHECKING:
    from lightning_dupq.corpus import Forum
    from lightning_dupq.search import Index


def read_like(
    index: "Index",
    source: Path,
    columns: dict[str, str],
    date_format: str | None,
    describe: bool = False,
) -> "Forum":
    """`columns` and `date_format` go before those that the index remembers."""

    def read(spelling: str | None) -> "Forum":
        remembered = dict(index.source.columns)
        return read_source(
            source, columns, spelling, allow_empty=True, describe=describe, remembered=remembered
        )

    if date_format is None and index.source.date_format:
        with suppress(DupqError):  # this file may spell its dates in a way that needs no format
            return read(index.source.date_format)
    return read(date_format)
