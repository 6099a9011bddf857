"""Parts as users write them survive a checkpoint."""

import torch

from lightning_dupq import SAMPLE
from lightning_dupq.data import ForumPair
from lightning_dupq.models import AnswerSelector, load_checkpoint
from lightning_dupq.nn.encoders import MaxPooling
from lightning_dupq.training import run
from tests.builders import quiet_trainer


class PassesOn(MaxPooling):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)


class LearnedScale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, scores):
        return -(self.scale * (scores.positive[:, None] - scores.mined)).sigmoid().mean()


def test_passed_on_arguments_and_a_loss_with_parameters(tmp_path):
    model = AnswerSelector(PassesOn(embedding_dim=8, max_tokens=5), loss=LearnedScale())
    data = ForumPair(SAMPLE, "houseplants", "bicycles", batch_size=8)
    run(model, data, tmp_path, lambda **parts: quiet_trainer(max_steps=1, **parts))
    assert model.loss.scale != 1
    assert load_checkpoint(tmp_path / "best.ckpt").encoder.max_tokens == 5
