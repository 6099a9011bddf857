"""What our data modules share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pytorch_lightning import LightningDataModule, Trainer

from lightning_dupq.corpus import Question, RankingTask
from lightning_dupq.errors import DupqError


class RankingData(LightningDataModule):
    """Training batches, dev tasks and test tasks. Files are read when they are first needed.

    A batch depends only on the seed and the number of its step. So a resumed run sees what an
    uninterrupted one would, and DDP ranks agree on the whole batch before taking their shares.

    Args:
        batch_size: What it counts depends on the subclass.
        seed: Of the batches. It changes no dev or test task.
    """

    monitor = "map"  # the dev metric that chooses the checkpoint
    checkpoint_chosen_by = "dev"
    triggering = False

    def __init__(self, batch_size: int, seed: int) -> None:
        super().__init__()
        if batch_size < 1:
            raise DupqError(f"data.batch_size is {batch_size}. Make it 1 or more.")
        self.batch_size, self.seed = batch_size, seed

    def questions(self) -> Sequence[Question]:
        """The text that vocabularies and word vectors are built from."""
        raise NotImplementedError

    def epoch_steps(self) -> int:
        """How many batches make an epoch."""
        raise NotImplementedError

    def batch(self, step: int) -> Any:
        """The batch of this step, counted over all epochs."""
        raise NotImplementedError

    def dev_tasks(self) -> Sequence[RankingTask]:
        """The tasks that choose the checkpoint. Without any, the last step is kept."""
        raise NotImplementedError

    def test_tasks(self) -> Sequence[RankingTask]:
        """The tasks that are reported on, one per target."""
        raise NotImplementedError

    def protocol(self) -> dict[str, Any]:
        """What `result.json` says about how the test figures came about."""
        raise NotImplementedError

    def training_fingerprints(self) -> dict[str, str]:
        """A hash of each data set that training learns from, by name."""
        raise NotImplementedError

    def questions_by_domain(self) -> Sequence[Sequence[Question]]:
        """The questions of each domain that an adversary tells apart."""
        return []

    def domain_samples(self, size: int) -> list[list[Question]]:
        """Up to `size` questions of each domain, the same ones for every seed."""
        rng = np.random.default_rng(0)
        return [
            [questions[i] for i in rng.permutation(len(questions))[:size]]
            for questions in self.questions_by_domain()
        ]

    def unused_settings(self) -> dict[str, str]:
        """The config keys that have no effect on this data, each with the reason."""
        return {}

    def step_rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 0, step])

    def train_dataloader(self) -> "_Epoch":
        return _Epoch(self)

    def val_dataloader(self) -> "_AllTasks":
        return _AllTasks(self.dev_tasks())

    def test_dataloader(self) -> "_AllTasks":
        return _AllTasks(self.test_tasks())

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # it holds text; the encoders make the tensors


class _Epoch:
    def __init__(self, data: RankingData) -> None:
        self._data = data

    def __len__(self) -> int:
        return self._data.epoch_steps()

    def __iter__(self) -> Iterator[Any]:
        for step in range(len(self)):
            trainer = self._data.trainer
            yield self._data.batch(batches_done(trainer) if trainer else step)


def batches_done(trainer: Trainer) -> int:
    """Counted over all epochs, and restored with a checkpoint."""
    return trainer.fit_loop.epoch_loop.batch_progress.total.processed  # type: ignore[attr-defined]


class _AllTasks:
    """One batch with every task. `evaluate` splits the queries over the ranks, without padding."""

    def __init__(self, tasks: Sequence[RankingTask]) -> None:
        self._batches = [tasks] if tasks else []

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Sequence[RankingTask]]:
        return iter(self._batches)
