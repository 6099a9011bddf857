# A reconstruction: see docs/methods.md.
defaults:
  - encoder/vectors@vectors: fasttext

_target_: lightning_dupq.models.MVDASE
encoders: [sentence-transformers/all-MiniLM-L6-v2]
embedding_dim: 100
removed_components: 3
dim: 300
regularization: 0.1
