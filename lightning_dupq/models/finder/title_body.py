"""The label-free training that the finder uses: a post's title belongs with its own body."""

from lightning_dupq.data.unlabelled import neighbourhoods
from lightning_dupq.models.adaptation.in_place import MIN_PAIRS, learn_bag_of_words, teachable, tune

__all__ = ["MIN_PAIRS", "learn_bag_of_words", "neighbourhoods", "teachable", "tune"]
