"""Start an index's stored networks. Only those that ONNX Runtime cannot run import torch."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_dupq.retrieval.arrays import Network
from lightning_dupq.retrieval.encoders.base import Reranker, TextEncoder
from lightning_dupq.retrieval.encoders.transformer import OnnxTransformer

if TYPE_CHECKING:
    from lightning_dupq.nn.encoders import Encoder

_POSTS_WORTH_A_GPU = 1000  # fewer are encoded before torch has started


def start_encoder(network: Network) -> TextEncoder:
    if "onnx" in network.header:
        return OnnxTransformer(network)
    from lightning_dupq.models.finder.adapters import TorchEncoder

    return TorchEncoder(network)


def start_reranker(network: Network) -> Reranker:
    from lightning_dupq.models.finder.adapters import TorchReranker

    return TorchReranker(network)


def encoder_for(encoder: TextEncoder, posts: int) -> TextEncoder:
    """The same encoder, moved to a GPU if there is one and so many posts make that pay."""
    if posts < _POSTS_WORTH_A_GPU or not shutil.which("nvidia-smi"):
        return encoder
    from lightning_dupq.models.finder import adapters

    return adapters.start_encoder(encoder.network)


def stored_encoder(folder: str | Path) -> "Encoder":
    """The encoder of the index in `folder` as a torch module, with any tuning that it has had."""
    from lightning_dupq.models.finder.adapters import encoder_of
    from lightning_dupq.search.store import open_contents

    return encoder_of(open_contents(Path(folder)).ranker.catalogue.reader.encoder.network)
