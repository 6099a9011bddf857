defaults:
  - minilm

trained_layers: 3
max_tokens: 256
learning_rate: 3e-4
