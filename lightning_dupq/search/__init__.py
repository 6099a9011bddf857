"""The saved index: build, add, remove, mark, search and scan. Only building imports torch."""

from lightning_dupq.search.index import Index
from lightning_dupq.search.networks import stored_encoder as stored_encoder
from lightning_dupq.search.pages import write_pairs
from lightning_dupq.search.results import Match, Pair, Verdict

__all__ = ["Index", "Match", "Pair", "Verdict", "write_pairs"]
