"""What `--model` can name, and the part that each kind plays in the finder."""

from pathlib import Path
from typing import NamedTuple

from lightning_dupq import MINILM
from lightning_dupq.errors import DupqError
from lightning_dupq.models.base import load_checkpoint
from lightning_dupq.models.finder.adapters import TorchReranker, network_of
from lightning_dupq.models.man import MAN
from lightning_dupq.nn.encoders import Encoder, Transformer


class Networks(NamedTuple):
    encoder: Encoder
    reranker: TorchReranker | None = None  # of a MAN checkpoint
    threshold: float | None = None  # of a triggering checkpoint


def load_networks(model: str | Path) -> Networks:
    """From a Hugging Face name or folder, or one of our checkpoints."""
    if not str(model).endswith(".ckpt"):
        if Path(model).is_file():
            raise DupqError(f"{model} is no .ckpt file. Give a model's folder, or a best.ckpt.")
        encoder = Transformer(str(model))
        encoder.prepare()
        return Networks(encoder.eval())
    module = load_checkpoint(model)
    if isinstance(module, MAN) and module.reads_pairs:
        reranker = TorchReranker(network_of(module.for_targets()))
        return Networks(load_networks(MINILM).encoder, reranker)
    return Networks(module.encoder, threshold=module.threshold)
