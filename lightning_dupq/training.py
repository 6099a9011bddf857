"""Fit a model if it is trainable, test it and write its run folder. No Hydra is needed."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

from lightning_dupq import MINILM
from lightning_dupq.corpus import Forum
from lightning_dupq.data.base import RankingData
from lightning_dupq.data.forum_pair import OneForum
from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation import Ranker, evaluate
from lightning_dupq.evaluation.results import summarize, write_run
from lightning_dupq.evaluation.triggering import choose_threshold
from lightning_dupq.models import Finder, RankingModule
from lightning_dupq.models.checkpoints import SafeCheckpointIO
from lightning_dupq.storage import write_text

log = logging.getLogger(__name__)


def run(
    model: Ranker,
    data: RankingData,
    folder: str | Path,
    make_trainer: Callable[..., Trainer] = Trainer,
    fit: bool = True,
    resume: bool = False,
    details: Mapping[str, Any] | None = None,
) -> dict[str, Any] | None:
    """Return what `result.json` holds; None on the DDP ranks that do not write it.

    `make_trainer` gets `callbacks` and `plugins`: pass a `functools.partial` of `Trainer`.
    """
    started, folder = time.monotonic(), Path(folder)
    tasks = data.test_tasks()  # so that bad test data fails before training, not after
    protocol = {**data.protocol(), "checkpoint_chosen_by": None}
    facts: dict[str, Any] = {}
    if isinstance(model, RankingModule):
        # Lightning fires `best` first, so `last` remembers the best score for a resumed run.
        best = ModelCheckpoint(
            folder,
            "best",
            monitor=f"val/{data.monitor}",
            mode="max",
            save_weights_only=True,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )
        last = ModelCheckpoint(
            folder, "last", save_on_train_epoch_end=True, enable_version_counter=False
        )
        trainer = make_trainer(callbacks=[best, last], plugins=[SafeCheckpointIO()])
        if fit:
            protocol["checkpoint_chosen_by"] = _fit(trainer, model, data, best, folder, resume)
        elif data.triggering and model.threshold is None:
            _require_dev(data)
            trainer.validate(model, data, verbose=False)
        checkpoint = folder / "best.ckpt" if fit else None
        trainer.test(model, data, ckpt_path=checkpoint, verbose=False)
        if not trainer.is_global_zero:
            return None
        evaluations, facts = model.test_evaluations, model.facts
    else:
        if data.triggering:
            _require_dev(data)
            dev = evaluate(model, data.dev_tasks()[0], depth=1)
            facts["threshold"] = choose_threshold(dev)
            facts["dev_metrics"] = summarize([dev], facts["threshold"])
        evaluations = [evaluate(model, task) for task in tasks]
    record = {
        "model": type(model).__name__,
        "protocol": protocol | getattr(model, "protocol", dict)(),
        "trained_on": facts.get("trained_on", {}),
        "dev_metrics": facts.get("dev_metrics", {}),
        "dev_monitor": data.monitor,
        "steps": facts.get("steps"),
        "batch_size": data.batch_size,
        "seed": data.seed,
        "seconds": round(time.monotonic() - started, 1),
        **(details or {}),
    }
    threshold = facts.get("threshold") if data.triggering else None
    return write_run(folder, evaluations, record, threshold)


def evaluate_finder(finder: Finder, forum: Forum, candidates: str, folder: Path) -> dict[str, Any]:
    """What `dupq evaluate` does."""
    flags = [flag for flag in ("fast", "tune") if getattr(finder, flag)]
    label = " ".join(["finder", *[finder.name] * (finder.name != MINILM), *flags])
    result = run(finder, OneForum(forum, candidates), folder, details={"label": label})
    assert result is not None
    write_text(folder / "config.yaml", yaml.safe_dump({"source": forum.name, **result["protocol"]}))
    if forum.name in finder.fusion.learned_on:
        log.warning(
            "The fusion was learned on a forum named %s, so this figure may flatter it.", forum.name
        )
    return result


def _require_dev(data: RankingData) -> None:
    if not data.dev_tasks():
        raise DupqError("Triggering chooses its threshold on dev data. Add the dev file.")


def _fit(
    trainer: Trainer,
    model: RankingModule,
    data: RankingData,
    best: ModelCheckpoint,
    folder: Path,
    resume: bool,
) -> str:
    """Train, leave `best.ckpt`, and return what chose it."""
    if data.triggering:
        _require_dev(data)
    last = folder / "last.ckpt"
    trainer.fit(model, data, ckpt_path=last if resume and last.exists() else None)
    if best.best_model_path:
        return data.checkpoint_chosen_by
    if data.dev_tasks():  # training ended before its first validation
        trainer.validate(model, data, verbose=False)
    trainer.save_checkpoint(folder / "best.ckpt", weights_only=True)
    return "last_step"
