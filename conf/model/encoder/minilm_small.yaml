defaults:
  - minilm

trained_layers: 2
max_tokens: 80
