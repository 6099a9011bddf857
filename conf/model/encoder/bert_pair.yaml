defaults:
  - transformer

trained_layers: null
max_tokens: 128  # a side
recompute: true
