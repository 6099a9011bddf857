defaults:
  - fasttext

smoothing: 1e-3
