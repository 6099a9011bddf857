"""Taking a run folder: one run at a time, and never over somebody else's files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from pytorch_lightning.utilities import rank_zero_only

from lightning_dupq.errors import DupqError
from lightning_dupq.storage import write_text

_OURS = "# A run of lightning_dupq\n"


def check_destination(folder: Path) -> None:
    """Refuse a folder with a `config.yaml` or `result.json` that no run of ours wrote."""
    config = folder / "config.yaml"
    if config.exists() and config.read_bytes().startswith(_OURS.encode()):
        return
    for path in (config, folder / "result.json"):
        if path.exists():
            raise DupqError(f"{path} is not from a run of ours. Choose a folder of its own.")


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees it if this process is killed."""
    # The ranks of one run share its folder, so only the first takes the lock.
    if getattr(rank_zero_only, "rank", 0) or os.environ.get("NODE_RANK", "0") != "0":
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise DupqError(
            f"Another run is using {folder}. Wait for it to end, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def claim(folder: Path, config: Mapping[str, Any]) -> None:
    """Replace an earlier run's record. Call it late, so that a typo destroys nothing."""
    (folder / "result.json").unlink(missing_ok=True)
    write_text(folder / "config.yaml", _OURS + yaml.safe_dump(config, sort_keys=False))
