"""What every trainable model shares: evaluation, seeding and a checkpoint that stands alone."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_dupq.corpus import RankingTask
from lightning_dupq.data.base import RankingData, batches_done
from lightning_dupq.errors import DupqError
from lightning_dupq.evaluation import Evaluation, Scorer, evaluate
from lightning_dupq.evaluation.results import summarize
from lightning_dupq.evaluation.triggering import choose_threshold
from lightning_dupq.models.checkpoints import CHECKPOINT_FORMAT, KEY, read_checkpoint
from lightning_dupq.nn.encoders import Encoder
from lightning_dupq.nn.parts import Part, describe, rebuild
from lightning_dupq.nn.similarity import dot
from lightning_dupq.storage import fingerprint

log = logging.getLogger(__name__)


class RankingModule(Part, LightningModule):
    """Ranks by the cosine of its encoder's vectors, unless a subclass overrides `scorer`."""

    reads_pairs = False  # True if a candidate has no vector of its own

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.facts: dict[str, Any] = {}  # what training found out; saved with the weights
        self.test_evaluations: list[Evaluation] = []
        self._assembled = False
        self._last_candidates: tuple[str, Tensor] | None = None

    @property
    def threshold(self) -> float | None:
        """The score from which a triggering model answers. None for any other model."""
        return self.facts.get("threshold")

    @property
    def data(self) -> RankingData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def assemble(self) -> None:
        """Build the parts whose size depends on the prepared encoder."""

    def protocol(self) -> dict[str, Any]:
        return {}

    def setup(self, stage: str) -> None:
        if not self._assembled:
            self.encoder.prepare(self.data.questions())
            self.assemble()
            self._assembled = True
        if stage == "fit":
            self.facts["trained_on"] = self.data.training_fingerprints()
            self.facts["checkpoint_chosen_by"] = self.data.checkpoint_chosen_by

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self.reseed()

    def reseed(self) -> None:
        """From the step's number, so that chance repeats after a resume and on every rank."""
        if self._trainer is not None:
            step = (self.data.seed, batches_done(self.trainer))
            torch.manual_seed(int(fingerprint(step)[:12], 16))

    def scorer(self, task: RankingTask) -> Scorer:
        # Dev and test often share their candidates, and encoding those is most of the work.
        texts = (part for q in task.candidates for part in (q.title, q.body))
        key = fingerprint([self.encoder.identity(), self.device, *texts])
        if self._last_candidates is None or self._last_candidates[0] != key:
            self._last_candidates = key, self.encoder.embed(task.candidates)
        queries, candidates = self.encoder.embed(task.queries), self._last_candidates[1]
        return lambda rows: dot(queries[list(rows)], candidates)

    def validation_step(self, tasks: Sequence[RankingTask]) -> None:
        evaluations = [evaluate(self, task, depth=1) for task in tasks]
        threshold = choose_threshold(evaluations[0]) if self.data.triggering else None
        metrics = summarize(evaluations, threshold)
        self.facts |= {"threshold": threshold, "dev_metrics": metrics, "steps": self.global_step}
        self._log_figures("val", metrics, evaluations)
        if self.trainer.is_global_zero:
            monitor = self.data.monitor
            log.info("Step %d: dev %s %.4f", self.global_step, monitor, metrics[monitor])

    def test_step(self, tasks: Sequence[RankingTask]) -> None:
        self.test_evaluations = [evaluate(self, task) for task in tasks]
        metrics = summarize(self.test_evaluations, self.threshold if self.data.triggering else None)
        self._log_figures("test", metrics, self.test_evaluations)

    def _log_figures(
        self, stage: str, metrics: Mapping[str, float], evaluations: Sequence[Evaluation]
    ) -> None:
        figures = {f"{stage}/{name}": value for name, value in metrics.items()}
        for evaluation in evaluations:
            if len(evaluations) > 1 and evaluation.metrics:
                figures[f"{stage}/{evaluation.task.name}/map"] = evaluation.metrics["map"]
        self.log_dict(figures, batch_size=1, sync_dist=True)

    def log_training(self, **figures: Tensor) -> None:
        if self._trainer is not None:  # a step can also be taken by hand
            self.log_dict({f"train/{name}": value for name, value in figures.items()}, batch_size=1)

    def get_extra_state(self) -> dict[str, Any]:
        return dict(self.facts)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.facts = dict(state)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = {"format_version": CHECKPOINT_FORMAT, "model": describe(self)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        def shapes(state: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value.shape for key, value in state.items() if isinstance(value, Tensor)}

        if self.trainer.state.fn == "fit" and "optimizer_states" not in checkpoint:
            raise DupqError("Training resumes from last.ckpt; best.ckpt holds only the weights.")
        if shapes(checkpoint["state_dict"]) != shapes(self.state_dict()):
            raise DupqError(
                "The checkpoint comes from another model or other data. Repeat the overrides of "
                "the first run (see its config.yaml), or start anew in another output_dir."
            )

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, map_location: Any = "cpu") -> Self:  # type: ignore[override]
        module = load_checkpoint(checkpoint_path)
        if not isinstance(module, cls):
            raise DupqError(f"{checkpoint_path} holds a {type(module).__name__}: load it as one.")
        return module.to(map_location)


def restore(description: Mapping[str, Any], state: Mapping[str, Any]) -> RankingModule:
    """A model in eval mode, from its description and its state."""
    module = cast(RankingModule, rebuild(description))
    module.set_extra_state(state["_extra_state"])
    prefix = "encoder."
    module.encoder.load_state_dict(
        {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    )
    module.assemble()
    module._assembled = True
    needed = module.state_dict().keys()
    module.load_state_dict(
        {k: v for k, v in state.items() if k in needed or not k.startswith(("loss.", "miner."))}
    )
    return module.eval()


def load_checkpoint(path: str | Path) -> RankingModule:
    """Any of our checkpoints, ready to rank. It needs no config, data or network."""
    checkpoint = read_checkpoint(path)
    return restore(checkpoint[KEY]["model"], checkpoint["state_dict"])
