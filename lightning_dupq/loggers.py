"""Loggers for MLflow and Weights & Biases, which are optional packages."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock
from pytorch_lightning.loggers import Logger, MLFlowLogger, WandbLogger

from lightning_dupq.errors import DupqError


def _require(package: str) -> None:
    if not find_spec(package):
        raise DupqError(f"This logger needs {package}. Install lightning-dupq[{package}].")


def mlflow(save_dir: str, tracking_uri: str | None = None, **options: Any) -> Logger:
    """Lightning's MLflow logger, by default on a database in a local folder.

    Args:
        save_dir: The folder of `mlflow.db`, which all runs can share.
        tracking_uri: A server or another store, in place of that database.
        options: Further arguments of `MLFlowLogger`.
    """
    _require("mlflow")
    if tracking_uri:
        return MLFlowLogger(tracking_uri=tracking_uri, **options)
    folder = Path(save_dir).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    options.setdefault("artifact_location", (folder / "artifacts").as_uri())
    with FileLock(folder / ".lock"):  # parallel jobs must not both create the tables
        logger = MLFlowLogger(tracking_uri=f"sqlite:///{folder / 'mlflow.db'}", **options)
        _ = logger.experiment  # nor the experiment, which is made on first use
    return logger


def wandb(**options: Any) -> Logger:
    """Lightning's W&B logger, with a W&B run of its own for each job of a sweep.

    Args:
        options: The arguments of `WandbLogger`.
    """
    _require("wandb")
    import wandb as library

    if library.run is not None:  # that of the job before, which Lightning would write into
        library.finish()
    return WandbLogger(**options)
