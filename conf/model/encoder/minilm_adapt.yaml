defaults:
  - minilm

trained_layers: 1
max_tokens: 256
learning_rate: 1e-4
