defaults:
  - minilm

trained_layers: 2
max_tokens: 80
learning_rate: 2e-4
