"""Adversarial domain adaptation for duplicate questions (Shah et al. 2018)."""

from typing import Any

import torch
from torch import Tensor

from lightning_dupq.data.batches import PairBatch
from lightning_dupq.errors import DupqError
from lightning_dupq.models.optimizers import adam, trainable
from lightning_dupq.models.siamese import Siamese
from lightning_dupq.nn.adversaries import Discriminator, reverse_gradient
from lightning_dupq.nn.distributed import encode_across_ranks
from lightning_dupq.nn.encoders import Encoder
from lightning_dupq.nn.losses import Loss, TripletLoss
from lightning_dupq.nn.miners import Miner, RandomMiner


class ADA(Siamese):
    """Learns the source's duplicates while hiding from a discriminator which forum a text is from.

    With `adversary_weight=0` this is plain transfer: the discriminator only watches.
    """

    def __init__(
        self,
        encoder: Encoder,
        *,
        miner: Miner | None = None,
        loss: Loss | None = None,
        adversary: Discriminator | None = None,
        adversary_weight: float = 0.01,
        lr: float = 1e-3,
        adversary_lr: float = 1e-4,
    ) -> None:
        super().__init__(encoder, miner or RandomMiner(), loss or TripletLoss(0.25), lr)
        self.adversary = adversary or Discriminator()
        self.adversary_weight, self.adversary_lr = adversary_weight, adversary_lr

    def assemble(self) -> None:
        self.adversary.build(self.encoder.dim, domains=2)

    def training_step(self, batch: PairBatch) -> Tensor:
        ranking_loss = self.ranking_loss(batch)
        if not batch.unlabelled or not batch.unlabelled[0]:
            raise DupqError("ADA needs two forums. Use data=forum_pair with data.unlabelled > 0.")
        source, target = batch.unlabelled
        with torch.set_grad_enabled(self.adversary_weight != 0):
            vectors = encode_across_ranks(self.encoder, [*source, *target])
        domains = torch.tensor([0] * len(source) + [1] * len(target), device=self.device)
        domain_loss, accuracy = self.adversary(
            reverse_gradient(vectors, self.adversary_weight), domains
        )
        self.log_training(domain_loss=domain_loss, discriminator_accuracy=accuracy)
        return ranking_loss + domain_loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.adversary.constrain()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        ranking = trainable(self.encoder, self.miner, self.loss)
        return adam([(ranking, self.lr), (trainable(self.adversary), self.adversary_lr)])
