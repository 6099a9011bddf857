defaults:
  - transformer

name: google/bert_uncased_L-2_H-128_A-2
trained_layers: 2  # all of them, but not the embeddings
max_tokens: 32  # a side
learning_rate: 5e-4
