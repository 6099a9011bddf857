"""What the user's overrides say: a run's label, and which of them have no effect."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from lightning_dupq.models.base import RankingModule

log = logging.getLogger(__name__)

# These say where a run goes, not what it is.
_BOOKKEEPING = (
    "seed",
    "label",
    "output_dir",
    "resume",
    "data.root",
    "logger",
    "hparams_search",
    "trainer.enable_progress_bar",
)
_TOP_KEYS = ("model", "data", "trainer", "logger", "callbacks", "fit", "hydra", *_BOOKKEEPING)
_ONLY_FOR_TRAINING = (
    *(f"model.{key}" for key in ("loss", "miner", "optimizer", "scheduler", "lr")),
    *(f"trainer.{key}" for key in ("max_epochs", "max_steps")),
)
_ONLY_FOR_BATCHES = tuple(
    f"data.{key}" for key in ("batch_size", "negatives", "negative_pool", "unlabelled")
)


def key_of(override: str) -> str:
    """The config key that an override sets: `model.loss` for `+model/loss=softmax`."""
    key = override.lstrip("+~").partition("=")[0]
    return key.rpartition("@")[2].replace("/", ".")


def is_under(key: str, parents: Iterable[str]) -> bool:
    """Whether `key` is one of `parents`, or lies below one."""
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def label_of(overrides: Sequence[str]) -> str:
    """`dupq report` takes runs with one label for repeats of one setting."""
    return " ".join(o for o in overrides if not is_under(key_of(o), _BOOKKEEPING))


def warn_of_unknown_keys(config: DictConfig) -> None:
    """Hydra accepts `+lr=1`, which nothing would read unless an interpolation does."""
    written = OmegaConf.to_yaml(config)
    for key in map(str, config):
        if key not in _TOP_KEYS and f"${{{key}" not in written:
            log.warning(
                "%s has no effect: nothing reads it. Settings belong under model, data, trainer, "
                "callbacks or logger; `--cfg job` prints them.",
                key,
            )


def warn_of_unused(overrides: Sequence[str], model: Any, data: Any, fit: bool) -> None:
    """These are warnings, since one sweep may give the same overrides to several models."""
    unused: dict[str, str] = dict(data.unused_settings())
    if not isinstance(model, RankingModule):
        keys = ("trainer", "callbacks", *_ONLY_FOR_BATCHES)
        unused |= dict.fromkeys(keys, "this model runs without a Trainer")
    else:
        unused |= model.unused_settings()
        if not fit:
            unused |= dict.fromkeys((*_ONLY_FOR_TRAINING, *_ONLY_FOR_BATCHES), "fit is false")
    for override in overrides:
        for key, reason in unused.items():
            if is_under(key_of(override), [key]):
                log.warning("%s has no effect: %s.", override, reason)
                break
