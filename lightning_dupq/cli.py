"""`dupq`. Each command imports what it needs, so that `--help` answers without torch."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from lightning_dupq import MINILM, console
from lightning_dupq.errors import DupqError
from lightning_dupq.escaping import printable

if TYPE_CHECKING:
    from lightning_dupq.corpus import Forum

app = typer.Typer(
    help="Find the duplicates in a forum or a bug tracker.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Source = Annotated[Path, Argument(help="An export (CSV, TSV, JSON, Parquet), a dump or a folder.")]
IndexFolder = Annotated[Path, Argument(metavar="INDEX", help="The folder that `index` made.")]
Model = Annotated[str, Option(help="A Hugging Face encoder or folder, or one of our checkpoints.")]
Fast = Annotated[bool, Option("--fast", help="Encode in int8 on ONNX Runtime.")]
Tune = Annotated[bool, Option("--tune", help="Adapt the encoder to the titles and bodies too.")]
FusionFile = Annotated[Path | None, Option(help="Weights from `learn-fusion`.")]
Columns = Annotated[
    list[str] | None,
    Option(help="Your column names: id=Ref,title=Headline. Also body, date and duplicate_of."),
]
DateFormat = Annotated[str | None, Option(help="How dates are spelled, such as %d/%m/%Y.")]


def _read(source: Path, columns: list[str] | None, date_format: str | None) -> "Forum":
    from lightning_dupq.formats import read_forum

    entries = [entry.partition("=") for option in columns or () for entry in option.split(",")]
    if not all(column for _, _, column in entries):
        raise DupqError("Write --columns as FIELD=COLUMN, such as id=Ref,title=Headline.")
    return read_forum(source, {field.strip(): column for field, _, column in entries}, date_format)


@app.command()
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
    forum = _read(source, columns, date_format)
    from lightning_dupq.models import Finder
    from lightning_dupq.search import Index, folder

    folder.check_destination(out)
    built = Index.build(forum, Finder(model, fast=fast, tune=tune, fusion=fusion))
    built.save(out)
    print(f"Indexed {len(built):,} posts in {out}, with the views {', '.join(built.views)}.")


@app.command()
def search(
    folder: IndexFolder,
    text: Annotated[str, Argument(help="A title, and on further lines a body.")],
    k: Annotated[int, Option("-k", min=1, help="How many matches.")] = 10,
    as_json: Annotated[bool, Option("--json", help="A list of {id, title, score}.")] = False,
) -> None:
    """Show the posts that a new question may duplicate, best first."""
    from lightning_dupq.search import Index

    loaded = Index.load(folder)
    matches = loaded.search(text, k)
    if as_json:
        print(json.dumps([{"id": p.id, "title": p.title, "score": score} for p, score in matches]))
        return
    width = max((len(post.id) for post, _ in matches), default=0)
    for post, score in matches:
        print(printable(f"{score:6.3f}  {post.id:>{width}}  {post.title}"))
    if loaded.threshold is not None:
        best = matches[0].post if matches else None
        print(f"Answer: {printable(best.body or best.title)}" if best else "There is no answer.")


@app.command()
def add(
    folder: IndexFolder, source: Source, columns: Columns = None, date_format: DateFormat = None
) -> None:
    """Add new posts to an index, and replace those that changed."""
    forum = _read(source, columns, date_format)
    from lightning_dupq.search import Index

    with Index.edit(folder) as edited:
        encoded = edited.add(forum)
    print(f"Encoded {encoded:,} new or changed posts. The index holds {len(edited):,}.")


@app.command()
def scan(
    folder: IndexFolder,
    out: Annotated[Path, Option(help="A .csv or .html file.")],
    top: Annotated[int, Option(min=1, help="How many pairs.")] = 200,
) -> None:
    """List the likeliest duplicate pairs, best first."""
    from lightning_dupq.search import Index, pages

    pages.check_destination(out)
    pairs = Index.load(folder).scan(top)
    pages.write_pairs(pairs, out)
    print(f"Wrote {len(pairs):,} pairs to {out}.")


@app.command()
def evaluate(
    source: Source,
    out: Annotated[Path, Option(help="The run folder.")],
    candidates: Annotated[str, Option(help="all, or only earlier posts.")] = "all",
    model: Model = MINILM,
    fast: Fast = False,
    tune: Tune = False,
    fusion: FusionFile = None,
    columns: Columns = None,
    date_format: DateFormat = None,
) -> None:
    """Score the finder against a forum's known duplicates, which it does not get to see."""
    forum = _read(source, columns, date_format)
    from lightning_dupq.evaluation.results import describe_result
    from lightning_dupq.models import Finder
    from lightning_dupq.training import evaluate_finder

    result = evaluate_finder(
        Finder(model, fast=fast, tune=tune, fusion=fusion), forum, candidates, out
    )
    print(f"{describe_result(result)}\nSaved in {out}")


@app.command()
def learn_fusion(
    sources: Annotated[list[Path], Argument(help="Forums with duplicate labels.")],
    out: Annotated[Path, Option(help="A .json file, for --fusion.")],
    model: Model = MINILM,
    fast: Fast = False,
    columns: Columns = None,
    date_format: DateFormat = None,
) -> None:
    """Learn the weights of the finder's views from labelled forums."""
    forums = [_read(source, columns, date_format) for source in sources]
    from lightning_dupq.models.finder.finder import Finder
    from lightning_dupq.models.finder.fusion import Fusion

    Fusion.learn(list(map(Finder(model, fast=fast).examples, forums)), model).save(out)
    print(f"Saved the weights in {out}.")


@app.command()
def report(
    folders: Annotated[list[Path], Argument(help="Run folders, or folders that hold some.")],
    out: Annotated[Path, Option(help="Where report.md and the figures go.")] = Path("report"),
) -> None:
    """Compare runs: means over seeds, paired tests, and figures for triggering."""
    from lightning_dupq.reports import summary

    print(f"{summary.report(folders, out)}\nSaved in {out}")


@app.command()
def download(
    name: Annotated[
        str,
        Argument(help="cqadupstack, cqadupstack-beir, lowresource, insuranceqa, selqa or wikiqa."),
    ],
    root: Annotated[Path, Option(help="It goes into ROOT/NAME.")] = Path("data"),
    mirror: Annotated[str | None, Option(help="Another address with the same files.")] = None,
) -> None:
    """Fetch a data set's official files."""
    from lightning_dupq.data import downloads

    print(f"{name} is in {downloads.download(name, root, mirror)}")


def main() -> None:
    with console.command():
        app(prog_name="dupq")


if __name__ == "__main__":
    main()
