"""Duplicate-question retrieval and answer selection for domains with few or no labels."""

# Nothing is imported here, so that `dupq --help` starts without torch.
__version__ = "0.1.0"

MINILM = "sentence-transformers/all-MiniLM-L6-v2"  # the default pretrained encoder
