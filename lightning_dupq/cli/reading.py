"""How the commands read a user's export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lightning_dupq.errors import DupqError

if TYPE_CHECKING:
    from lightning_dupq.corpus import Forum

Source = Annotated[Path, Argument(help="An export (CSV, TSV, JSON, Parquet), a dump or a folder.")]
Columns = Annotated[
    list[str] | None,
    Option(help="Your column names: id=Ref,title=Headline. Also body, date and duplicate_of."),
]
DateFormat = Annotated[str | None, Option(help="How dates are spelled, such as %d/%m/%Y.")]


def parse_columns(options: list[str] | None) -> dict[str, str]:
    """The values of `--columns`, as field -> column."""
    entries = [entry.partition("=") for option in options or () for entry in option.split(",")]
    if not all(column for _, _, column in entries):
        raise DupqError("Write --columns as FIELD=COLUMN, such as id=Ref,title=Headline.")
    return {field.strip(): column for field, _, column in entries}


def read_source(
    source: Path,
    columns: dict[str, str],
    date_format: str | None,
    *,
    allow_empty: bool = False,
    describe: bool = False,
    remembered: dict[str, str] | None = None,
) -> "Forum":
    from lightning_dupq.formats import read_forum

    forum = read_forum(source, columns, date_format, allow_empty=allow_empty, remembered=remembered)
    if describe:
        bodies = sum(bool(post.body) for post in forum.questions)
        dates = sum(post.date is not None for post in forum.questions)
        links = len({duplicate for duplicate, _ in (*forum.links, *forum.outside_links)})
        print(f"{bodies} posts have a body, {dates} a date and {links} a duplicate link.")
    return forum
