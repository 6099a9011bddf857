defaults:
  - minilm

max_tokens: 256
