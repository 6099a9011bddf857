"""Answer selection and triggering with hard negatives (Kumar et al. 2019)."""

import torch
from torch import Tensor

from lightning_dupq.data.batches import PairBatch
from lightning_dupq.models.optimizers import adam, trainable
from lightning_dupq.models.siamese import Siamese
from lightning_dupq.nn.encoders import Encoder
from lightning_dupq.nn.losses import Loss, TripletLoss
from lightning_dupq.nn.miners import HardestMiner, Miner


class AnswerSelector(Siamese):
    """Learns to score a question's right answers above the negatives mined from its batch.

    On triggering data, each validation also chooses the `threshold` that is saved with it.
    """

    def __init__(
        self,
        encoder: Encoder,
        *,
        miner: Miner | None = None,
        loss: Loss | None = None,
        lr: float = 1e-3,
    ) -> None:
        super().__init__(encoder, miner or HardestMiner(), loss or TripletLoss(), lr)

    def training_step(self, batch: PairBatch) -> Tensor:
        return self.ranking_loss(batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return adam([(trainable(self.encoder, self.miner, self.loss), self.lr)])
