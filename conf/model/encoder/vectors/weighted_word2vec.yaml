defaults:
  - word2vec

smoothing: 1e-3
