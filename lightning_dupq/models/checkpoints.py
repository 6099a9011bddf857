"""Checkpoint files: written whole or not at all, and read without running code."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins import TorchCheckpointIO

from lightning_dupq.errors import DupqError
from lightning_dupq.storage import atomic_write, check_format

CHECKPOINT_FORMAT = 1
KEY = "lightning_dupq"  # our entry in Lightning's dictionary
_FIX = "Delete it to train anew, or test the run's other one with model=checkpoint model.path=..."


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    path = Path(path)
    if not path.is_file():
        raise DupqError(f"{path} is not a file. Give a checkpoint, such as RUN_FOLDER/best.ckpt.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself does not check the CRCs
            if any(member.compress_type for member in archive.infolist()) or archive.testzip():
                raise zipfile.BadZipFile("its contents have changed")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises half a dozen types for a bad file
        raise DupqError(
            f"{path} is damaged, or holds more than weights and plain data "
            f"({type(error).__name__}). {_FIX}"
        ) from error
    ours = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    check_format(ours, CHECKPOINT_FORMAT, path, _FIX)
    return checkpoint


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer first copies the whole file in memory, then moves it across disks."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic_write(Path(path)) as scratch, scratch.open("wb") as stream:
            torch.save(checkpoint, stream)

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return read_checkpoint(path)
