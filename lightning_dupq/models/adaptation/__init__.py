"""Adapting an encoder to one forum without any of its labels."""

from lightning_dupq.models.adaptation.contrastive import SimCSE, TitleBody
from lightning_dupq.models.adaptation.distillation import Distillation
from lightning_dupq.models.adaptation.teacher import TextViews

__all__ = ["Distillation", "SimCSE", "TextViews", "TitleBody"]
