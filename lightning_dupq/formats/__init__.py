"""One reader per file format, each giving corpus objects."""

from lightning_dupq.formats.forums import find_forums, read_forum

__all__ = ["find_forums", "read_forum"]
