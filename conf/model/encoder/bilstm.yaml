defaults:
  - vectors: fasttext

_target_: lightning_dupq.nn.encoders.BiLSTM
embedding_dim: 300
hidden: 100
frozen: true
max_tokens: 100
min_count: 2
learning_rate: 1e-3
