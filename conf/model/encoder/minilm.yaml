defaults:
  - transformer

name: sentence-transformers/all-MiniLM-L6-v2
pooling: auto
max_tokens: 128
learning_rate: 1e-4
