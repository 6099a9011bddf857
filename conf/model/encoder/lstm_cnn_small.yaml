defaults:
  - lstm_cnn
  - override vectors: weighted_word2vec

hidden: 48
filters: 100
max_tokens: 64
learning_rate: 3e-3
