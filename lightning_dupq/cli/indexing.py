"""The commands that write an index."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lightning_dupq import MINILM
from lightning_dupq.cli.options import Fast, FusionFile, IndexFolder, Model, Tune
from lightning_dupq.cli.reading import Columns, DateFormat, Source, parse_columns, read_source


def index(
    source: Source,
    out: Annotated[Path, Option(help="The index folder.")],
    model: Model = MINILM,
    fast: Fast = False,
    tune: Tune = False,
    fusion: FusionFile = None,
    columns: Columns = None,
    date_format: DateFormat = None,
) -> None:
    """Build an index of a forum or a tracker. It needs no labels."""
    forum = read_source(source, parse_columns(columns), date_format)
    from lightning_dupq.models import Finder
    from lightning_dupq.search import Index, folder

    folder.check_destination(out)
    built = Index.build(forum, Finder(model, fast=fast, tune=tune, fusion=fusion))
    built.save(out)
    print(f"Indexed {len(built):,} posts in {out}, with the views {', '.join(built.views)}.")


def add(
    folder: IndexFolder, source: Source, columns: Columns = None, date_format: DateFormat = None
) -> None:
    """Add new posts to an index, and replace those that changed."""
    forum = read_source(source, parse_columns(columns), date_format)
    from lightning_dupq.search import Index

    with Index.edit(folder) as edited:
        encoded = edited.add(forum)
    print(f"Encoded {encoded:,} new or changed posts. The index holds {len(edited):,}.")
