defaults:
  - minilm

trained_layers: 4
max_tokens: 256
learning_rate: 2e-4
