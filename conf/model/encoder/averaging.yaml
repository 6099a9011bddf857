defaults:
  - vectors: fasttext

_target_: lightning_dupq.nn.encoders.DeepAveraging
embedding_dim: 300
hidden: 300
frozen: true
max_tokens: 200
min_count: 2
learning_rate: 1e-3
