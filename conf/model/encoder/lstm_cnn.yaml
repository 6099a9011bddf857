defaults:
  - vectors: word2vec

_target_: lightning_dupq.nn.encoders.LSTMCNN
embedding_dim: 100
hidden: 141
filters: 500  # of each width
widths: [1, 2, 3, 5]
frozen: false
max_tokens: 200
min_count: 2
learning_rate: 1e-3
