"""Encoders: questions in, one vector each out."""

from lightning_dupq.nn.encoders.base import Encoder
from lightning_dupq.nn.encoders.pooling import BagOfWords, DeepAveraging, MaxMinPooling, MaxPooling
from lightning_dupq.nn.encoders.sequence import CNN, LSTMCNN, BiLSTM
from lightning_dupq.nn.encoders.transformer import Transformer
from lightning_dupq.nn.encoders.words import WordEncoder

__all__ = [
    "CNN",
    "LSTMCNN",
    "BagOfWords",
    "BiLSTM",
    "DeepAveraging",
    "Encoder",
    "MaxMinPooling",
    "MaxPooling",
    "Transformer",
    "WordEncoder",
]
