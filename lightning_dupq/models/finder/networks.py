"""What `--model` can name, and the part that each kind plays in the finder."""

from dataclasses import dataclass
from pathlib import Path

from lightning_dupq import MINILM
from lightning_dupq.errors import DupqError
from lightning_dupq.models.base import load_checkpoint
from lightning_dupq.models.man import MAN
from lightning_dupq.nn.encoders import Encoder, Transformer
from lightning_dupq.nn.encoders.encoding import best_device


@dataclass
class Networks:
    """The networks that a finder works with."""

    encoder: Encoder
    title_body: Encoder | None = None
    reranker: MAN | None = None
    threshold: float | None = None  # of a triggering checkpoint

    @classmethod
    def named(cls, model: str | Path) -> "Networks":
        """From a Hugging Face name or folder, or one of our checkpoints."""
        if not str(model).endswith(".ckpt"):
            if Path(model).is_file():
                raise DupqError(f"{model} is no .ckpt file. Give a model's folder, or a best.ckpt.")
            encoder = Transformer(str(model))
            encoder.prepare()
            return cls(encoder.eval().to(best_device()))
        module = load_checkpoint(model)
        if isinstance(module, MAN) and module.reads_pairs:
            return cls(cls.named(MINILM).encoder, reranker=module.for_targets().to(best_device()))
        return cls(module.encoder.to(best_device()), threshold=module.threshold)
