"""The config of a resumed run: the saved one, with the overrides that may change."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from lightning_dupq.errors import DupqError
from lightning_dupq.experiment.configs import CONF, plain
from lightning_dupq.experiment.overrides import is_under, key_of

# How and where a run goes on. Anything else would make it another run.
_MAY_CHANGE = ("trainer", "logger", "callbacks", "data.root", "label", "output_dir", "resume")
_HARDWARE = ("accelerator", "devices", "num_nodes", "precision", "strategy")
# What choosing an option of these groups sets.
_SET_BY = {"experiment": ("model", "data"), "pair": ("data.source", "data.target")}
# A config without `callbacks` is from release 0.1, whose defaults for these keys were others.
_NEWER_DEFAULTS = (
    "model.encoder.pooling",
    "model.max_tokens",
    "model.lr",
    "model.encoder_lr",
    "data.auto_sources",
)
_ABSENT = object()


def read_config(folder: Path) -> dict[str, Any]:
    """The config that the run in `folder` saved."""
    path = folder / "config.yaml"
    try:
        saved = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        saved = None
    groups = ("model", "data", "trainer")
    whole = isinstance(saved, dict) and {"seed", "fit", "label", "output_dir"} <= saved.keys()
    if not whole or not all(isinstance(saved.get(group), dict) for group in groups):
        raise DupqError(
            f"{path} is damaged, or was not written by dupq-train. Delete it and any result.json, "
            "and repeat the original command with resume=true, which goes on from last.ckpt."
        )
    return saved


def resumed(config: DictConfig, saved: dict[str, Any], overrides: Sequence[str]) -> DictConfig:
    """The saved config with the overrides, of which none may change the model, data or seed.

    Args:
        config: What the overrides give on top of the default config.
        saved: From `read_config`.
        overrides: As typed.
    """
    given, keys = plain(config), [key_of(override) for override in overrides]
    folder = Path(config.output_dir)
    if conflict := next(_conflicts(given, saved, keys), None):
        kept = any((folder / name).exists() for name in ("last.ckpt", "result.json"))
        if config.resume is True and not kept:
            return config  # the earlier command failed before it had anything to keep
        raise DupqError(
            f"{folder} holds a run with another {conflict}. Only the trainer, callbacks, logger "
            "and data.root can change on resuming. Leave that out, or use another output_dir."
        )
    merged = copy.deepcopy(saved)
    for group in ("trainer", "logger", "callbacks"):
        merged[group] = _moved(merged.get(group), str(saved["output_dir"]), str(folder))
    result = OmegaConf.create(merged | {"resume": True, "output_dir": str(folder)})
    if "experiment" in keys:  # the original command again
        keys += ["logger", "callbacks"]
        result.trainer = given["trainer"]
    elif "trainer" in keys:
        result.trainer = _on_other_hardware(merged["trainer"], given["trainer"])
    for key in keys:
        if is_under(key, _MAY_CHANGE) and key not in ("trainer", "resume"):
            _copy_key(key, given, result)
    return result


def _conflicts(given: dict[str, Any], saved: dict[str, Any], keys: Sequence[str]) -> Iterator[str]:
    """The keys that the overrides set to something other than what was saved."""
    chosen = [part for key in keys for part in _SET_BY.get(key, [key])]
    named = [key for key in keys if "." in key]
    ours, theirs = dict(_leaves(given)), dict(_leaves(saved))
    for key in ours | theirs:
        new, old = ours.get(key), theirs.get(key)
        if not is_under(key, chosen) or is_under(key, _MAY_CHANGE) or new in (old, "???"):
            continue
        # A key that a later release added, or gave another default, counts only if it was typed.
        newer = key not in theirs or ("callbacks" not in saved and key in _NEWER_DEFAULTS)
        if not newer or is_under(key, named):
            yield f"{key} ({old}, not {new})"


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(node, dict):
        yield key, node
        return
    for name, child in node.items():
        yield from _leaves(child, f"{key}.{name}" if key else name)


def _moved(node: Any, old: str, new: str) -> Any:
    """Paths inside the run's folder follow it to its new place."""
    if isinstance(node, dict):
        return {key: _moved(value, old, new) for key, value in node.items()}
    if isinstance(node, list):
        return [_moved(value, old, new) for value in node]
    if isinstance(node, str) and Path(node).is_relative_to(old):
        return str(new / Path(node).relative_to(old))
    return node


def _on_other_hardware(saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """`trainer=ddp` keeps the saved run's length, rather than bringing the default one."""
    default = yaml.safe_load((CONF / "trainer/default.yaml").read_bytes())
    kept = {key: value for key, value in saved.items() if key not in _HARDWARE}
    return kept | {k: v for k, v in given.items() if k in _HARDWARE or v != default.get(k, _ABSENT)}


def _copy_key(key: str, given: dict[str, Any], result: DictConfig) -> None:
    value = OmegaConf.select(OmegaConf.create(given), key, default=_ABSENT)
    if value is not _ABSENT:
        OmegaConf.update(result, key, value, merge=False)
        return
    parent, _, name = key.rpartition(".")  # the override removed the key
    if node := OmegaConf.select(result, parent):
        node.pop(name, None)
