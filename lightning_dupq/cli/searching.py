"""The commands that read an index."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_dupq.cli.options import IndexFolder
from lightning_dupq.escaping import printable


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
