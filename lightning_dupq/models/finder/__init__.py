"""The label-free finder behind `dupq`: several views of a forum, fused by a few learned weights."""

from lightning_dupq.models.finder.finder import Finder

__all__ = ["Finder"]
