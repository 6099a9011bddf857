"""The saved index: build, add, search and scan."""

from lightning_dupq.search.index import Index, Match, Pair
from lightning_dupq.search.pages import write_pairs

__all__ = ["Index", "Match", "Pair", "write_pairs"]
