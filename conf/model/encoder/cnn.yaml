defaults:
  - vectors: fasttext

_target_: lightning_dupq.nn.encoders.CNN
embedding_dim: 300
filters: 200  # of each width
widths: [3, 4, 5]
frozen: true
max_tokens: 200
min_count: 2
learning_rate: 1e-3
