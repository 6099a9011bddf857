"""`dupq scan`'s output: a CSV file, or one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader

from lightning_dupq.errors import DupqError
from lightning_dupq.escaping import write_csv
from lightning_dupq.search.index import Pair
from lightning_dupq.storage import write_text

_SHOWN_CHARS = 4000


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".html", ".htm"):
        raise DupqError(f"Cannot tell the format of {path}. End its name in .csv or .html.")


def write_pairs(pairs: Sequence[Pair], path: str | Path) -> None:
    """The file's ending, .csv or .html, chooses the format."""
    path = Path(path)
    check_destination(path)
    if path.suffix.lower() == ".csv":
        header = ["score", "newer_id", "newer_title", "older_id", "older_title"]
        rows = ([round(score, 4), a.id, a.title, b.id, b.title] for a, b, score in pairs)
        write_csv(path, header, rows)
    else:
        templates = Environment(loader=PackageLoader("lightning_dupq.search", "."), autoescape=True)
        write_text(
            path, templates.get_template("pairs.html").render(pairs=pairs, limit=_SHOWN_CHARS)
        )
