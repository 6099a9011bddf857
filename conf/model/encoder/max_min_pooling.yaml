_target_: lightning_dupq.nn.encoders.MaxMinPooling
embedding_dim: 1000
max_tokens: 200
min_count: 2
learning_rate: 1e-3
