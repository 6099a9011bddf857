defaults:
  - max_pooling

embedding_dim: 2000
