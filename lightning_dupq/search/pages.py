"""`dupq scan`'s output: a CSV file, a JSON file or one self-contained HTML page."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from lightning_dupq.errors import DupqError
from lightning_dupq.escaping import write_csv
from lightning_dupq.search.results import Pair, status_of
from lightning_dupq.storage import write_text

_SHOWN_CHARS = 4000
_COLUMNS = ["score", "newer_id", "newer_title", "older_id", "older_title"]
_LATER_COLUMNS = ["probability", "state", "newer_status", "newer_url", "older_status", "older_url"]
# How the output of any release begins, by the file's ending.
_PAGE = re.compile(rb"<!doctype html>.{0,400}<title>Likely duplicates</title>", re.DOTALL)
_OURS = {
    ".csv": re.compile(rb"(\xef\xbb\xbf)?" + ",".join(_COLUMNS).encode()),
    ".json": re.compile(rb'\[\s*(\{\s*"newer":|\]\n\n$)'),
    ".html": _PAGE,
    ".htm": _PAGE,
}


def check_destination(path: Path) -> None:
    """Refuse an unknown ending, and a file that is not an earlier scan's."""
    ours = _OURS.get(path.suffix.lower())
    if ours is None:
        raise DupqError(f"Cannot tell the format of {path}. End its name in .csv, .json or .html.")
    if path.exists():
        with path.open("rb") as stream:
            start = stream.read(1000)
        if start and not ours.match(start):
            raise DupqError(
                f"{path} is not the output of a scan. Choose another name, or delete it."
            )


def write_pairs(pairs: Sequence[Pair], path: str | Path, *, excel: bool = False) -> None:
    """Write pairs to a new file, or over the output of an earlier scan.

    Args:
        pairs: As from `Index.scan`.
        path: Its ending, .csv, .json or .html, chooses the format.
        excel: Begin a CSV file with a byte-order mark, without which Excel garbles accents.
    """
    path = Path(path)
    check_destination(path)
    if path.suffix.lower() == ".csv":
        write_csv(path, _COLUMNS + _LATER_COLUMNS, map(_cells, pairs), bom=excel)
    elif path.suffix.lower() == ".json":
        # The empty last line tells an empty scan from an export without posts.
        write_text(path, json.dumps([pair.to_json() for pair in pairs], indent=2) + "\n\n")
    else:
        write_text(path, _page(pairs))


def _cells(pair: Pair) -> list[object]:
    newer, older, score = pair
    probability = "" if pair.probability is None else round(pair.probability, 4)
    sides = [cell for post in (newer, older) for cell in (status_of(post), post.url)]
    titled = [newer.id, newer.title, older.id, older.title]
    return [round(score, 4), *titled, probability, pair.state, *sides]


def _page(pairs: Sequence[Pair]) -> str:
    from jinja2 import Environment, PackageLoader  # a search need not wait for it

    templates = Environment(loader=PackageLoader("lightning_dupq.search", "."), autoescape=True)
    page = templates.get_template("pairs.html")
    return page.render(pairs=pairs, limit=_SHOWN_CHARS, status_of=status_of)
