"""The commands for experiments and their data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folders: Annotated[list[Path], Argument(help="Run folders, or folders that hold some.")],
    out: Annotated[Path, Option(help="Where report.md and the figures go.")] = Path("report"),
) -> None:
    """Compare runs: means over seeds, paired tests, and figures for triggering."""
    from lightning_dupq.reports import summary

    print(f"{summary.report(folders, out)}\nSaved in {out}")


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
