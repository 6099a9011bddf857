"""Fit a model if it is trainable, test it and write its run folder. No Hydra is needed."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

from lightning_dupq import MINILM
from lightning_dupq.corpus import Forum
from lightning_dupq.data.base import RankingData
from lightning_dupq.data.forum_pair import OneForum
from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation import Ranker, evaluate
from lightning_dupq.evaluation.results import summarize, write_run
from lightning_dupq.evaluation.triggering import choose_threshold
from lightning_dupq.models import Finder
from lightning_dupq.models.base import RankingModule
from lightning_dupq.models.callbacks import ExitOnSigterm, MovableCheckpoint
from lightning_dupq.models.checkpoints import SafeCheckpointIO
from lightning_dupq.storage import write_text

log = logging.getLogger(__name__)

_OURS = "# A run of lightning_dupq\n"


def run(
    model: Ranker,
    data: RankingData,
    folder: str | Path,
    make_trainer: Callable[..., Trainer] = Trainer,
    *,
    fit: bool = True,
    resume: bool = False,
    config: Mapping[str, Any] | None = None,
) -> dict[str, Any] | None:
    """Return what `result.json` holds; None on the DDP ranks that do not write it.

    `make_trainer` gets `callbacks` and `plugins`: pass a `functools.partial` of `Trainer`.
    `config` is saved as `config.yaml`, and its `label` names the run in reports.
    """
    started, folder, config = time.monotonic(), Path(folder), dict(config or {})
    _check_destination(folder)
    tasks = data.test_tasks()  # so that bad test data fails before training, not after
    if isinstance(model, RankingModule):
        if fit:
            trainer = _fit(model, data, folder, make_trainer, resume, config)
        else:
            trainer = make_trainer(enable_checkpointing=False)
            model.facts.pop("dev_metrics", None)  # they may be those of other data
            if data.triggering and model.threshold is None:
                _require_dev(data)
                trainer.validate(model, data, verbose=False)
        trainer.test(model, data, ckpt_path=folder / "best.ckpt" if fit else None, verbose=False)
        if not trainer.is_global_zero:
            return None
        evaluations, facts = model.test_evaluations, model.facts
    else:
        facts = _calibrate(model, data) if data.triggering else {}
        evaluations = [evaluate(model, task) for task in tasks]
    record = {
        "model": type(model).__name__,
        "label": config.get("label") or type(model).__name__,
        "protocol": {
            **data.protocol(),
            "checkpoint_chosen_by": facts.get("checkpoint_chosen_by"),
            **getattr(model, "protocol", dict)(),
        },
        "trained_on": facts.get("trained_on", {}),
        "dev_metrics": facts.get("dev_metrics", {}),
        "dev_monitor": data.monitor,
        "steps": facts.get("steps"),
        "batch_size": data.batch_size,
        "seed": data.seed,
        "seconds": round(time.monotonic() - started, 1),
    }
    _claim(folder, config)
    threshold = facts.get("threshold") if data.triggering else None
    return write_run(folder, evaluations, record, threshold)


def evaluate_finder(finder: Finder, forum: Forum, candidates: str, folder: Path) -> dict[str, Any]:
    """What `dupq evaluate` does."""
    protocol = finder.protocol()
    options = {key: protocol[key] for key in ("model", "fast", "tune", "fusion")}
    flags = [flag for flag in ("fast", "tune") if options[flag]]
    flags += [f"fusion={finder.fusion_file}"] * bool(finder.fusion_file)
    label = " ".join(["finder", *[finder.name] * (finder.name != MINILM), *flags])
    config = {"label": label, "source": forum.name, "candidates": candidates, **options}
    result = run(finder, OneForum(forum, candidates), folder, config=config)
    assert result is not None
    if forum.name in finder.fusion.learned_on:
        log.warning("The fusion was learned on %s, so this figure may flatter it.", forum.name)
    return result


def _check_destination(folder: Path) -> None:
    config = folder / "config.yaml"
    if config.exists() and config.read_bytes().startswith(_OURS.encode()):
        return
    for path in (config, folder / "result.json"):
        if path.exists():
            raise DupqError(f"{path} is not from a run of ours. Choose a folder of its own.")


def _claim(folder: Path, config: Mapping[str, Any]) -> None:
    """Replace an earlier run's record. This comes late, so that a typo destroys nothing."""
    (folder / "result.json").unlink(missing_ok=True)
    write_text(folder / "config.yaml", _OURS + yaml.safe_dump(config, sort_keys=False))


def _require_dev(data: RankingData) -> None:
    if not data.dev_tasks():
        raise DupqError("Triggering chooses its threshold on dev data. Add the dev file.")


def _calibrate(model: Ranker, data: RankingData) -> dict[str, Any]:
    _require_dev(data)
    dev = evaluate(model, data.dev_tasks()[0], depth=1)
    threshold = choose_threshold(dev)
    return {"threshold": threshold, "dev_metrics": summarize([dev], threshold)}


def _fit(
    model: RankingModule,
    data: RankingData,
    folder: Path,
    make_trainer: Callable[..., Trainer],
    resume: bool,
    config: Mapping[str, Any],
) -> Trainer:
    """Train, and leave `best.ckpt` and `last.ckpt`."""
    if data.triggering:
        _require_dev(data)
    resume = resume and (folder / "last.ckpt").exists()

    def start(trainer: Trainer, _: RankingModule) -> None:
        if trainer.is_global_zero:
            for name in () if resume else ("best.ckpt", "last.ckpt"):
                (folder / name).unlink(missing_ok=True)  # a resume would take them for ours
            _claim(folder, config)

    # Lightning fires `best` first, so `last` remembers the best score for a resumed run.
    best = MovableCheckpoint(
        folder,
        "best",
        monitor=f"val/{data.monitor}",
        mode="max",
        save_weights_only=True,
        save_on_train_epoch_end=False,
        enable_version_counter=False,
    )
    last = MovableCheckpoint(
        folder, "last", save_on_train_epoch_end=True, enable_version_counter=False
    )
    callbacks = [LambdaCallback(on_train_start=start), ExitOnSigterm(), best, last]
    trainer = make_trainer(callbacks=callbacks, plugins=[SafeCheckpointIO()])
    trainer.fit(model, data, ckpt_path=folder / "last.ckpt" if resume else None)
    if not best.best_model_path:
        if data.dev_tasks():  # training ended before its first validation
            trainer.validate(model, data, verbose=False)
        model.facts["checkpoint_chosen_by"] = "last_step"
        trainer.save_checkpoint(folder / "best.ckpt", weights_only=True)
    return trainer
