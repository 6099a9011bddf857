"""Run by `test_distributed.py` as a script: every two-rank check in one pair of processes."""

import sys
from functools import partial
from pathlib import Path

import torch
from pytorch_lightning import Callback, seed_everything
from pytorch_lightning.strategies import DDPStrategy

from lightning_dupq.data.answers import WikiQA
from lightning_dupq.data.multi_forum import MultiForum
from lightning_dupq.models import MAN, AnswerSelector
from lightning_dupq.nn.encoders import Transformer
from lightning_dupq.nn.losses import QuadrupletLoss
from lightning_dupq.training import run
from tests.builders import quiet_trainer

FORUMS = [f"f{number}" for number in range(24)]


class KeepGradients(Callback):
    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.gradients = {name: p.grad.clone() for name, p in module.named_parameters()}


def selector_gradients(root, **trainer_settings):
    seed_everything(0)
    encoder = Transformer(
        str(root / "bert-without-dropout"), recompute="devices" in trainer_settings
    )
    keep = KeepGradients()
    trainer = quiet_trainer(
        max_steps=1, callbacks=[keep], enable_checkpointing=False, **trainer_settings
    )
    data = WikiQA(root / "wikiqa", batch_size=7, negatives=1)  # 21 texts: unequal shares
    trainer.fit(AnswerSelector(encoder, loss=QuadrupletLoss()), data)
    return keep.gradients


def forums(root):
    return MultiForum(root / "forums", FORUMS[:12], FORUMS[12:14], FORUMS[12:], steps_per_epoch=2)


def train_man(root, name, epochs, resume=False):
    seed_everything(0)
    encoder = Transformer(str(root / "bert"), "first", 1, max_tokens=8, recompute=True)
    model = MAN(encoder, discriminator_steps=2, rerank=4, shard_optimizer=True, encoder_lr=1e-3)
    strategy = DDPStrategy(gradient_as_bucket_view=True)
    make_trainer = partial(quiet_trainer, devices=2, strategy=strategy, max_epochs=epochs)
    run(model, forums(root), root / name, make_trainer, resume=resume)
    return model


if __name__ == "__main__":
    root = Path(sys.argv[1])
    gradients = selector_gradients(root, devices=2, strategy="ddp")
    # A hook, because `run` ends by loading rank 0's best checkpoint on both ranks.
    MAN.on_train_end = lambda model: torch.save(
        {"gradients": gradients, "weights": dict(model.named_parameters())},
        root / f"rank{model.global_rank}.pt",
    )
    train_man(root, "whole", epochs=2)
    train_man(root, "parts", epochs=1)
    train_man(root, "parts", epochs=2, resume=True)
